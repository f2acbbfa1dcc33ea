import hashlib
import importlib
import io
import os
import pickle
import re
import sys
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp

from dcpfast import datasets
from dcpfast.core.names import DATASET_NAMES as NAMES
from dcpfast.datasets import load, read_named
from dcpfast.datasets.sources import SOURCES, Sizes
from dcpfast.io.dataset import Request
from tests.commands import QUICK, summary, train
from tests.support import ROOT, csr_parts, planted, public_file

X, LINKS, CLASSES = planted()
SIZES = Sizes(len(X), LINKS.nnz // 2, X.shape[1], 3)


@pytest.fixture(autouse=True)
def cache(here, monkeypatch):
    monkeypatch.setenv("DCPFAST_CACHE", str(here / "cache"))
    return here / "cache"


@pytest.fixture
def own(here, monkeypatch):
    monkeypatch.setenv("DCPFAST_DATA", str(here / "own"))
    (here / "own").mkdir()
    return here / "own"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        if (body := self.server.files.get(self.path[1:])) is None:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[: self.server.cut_at])

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.asked, server.cut_at = {}, [], None
        monkeypatch.setenv("DCPFAST_MIRROR", f"http://127.0.0.1:{server.server_port}/")
        thread = threading.Thread(target=server.serve_forever, args=(0.005,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()


@pytest.fixture
def publish(server, monkeypatch):
    """Serve the planted graph's files in place of a source's, and pin them instead."""

    def publish(name, *bodies):
        server.files = dict(zip(SOURCES[name].files, bodies, strict=True))
        sums = {place: hashlib.sha256(body).hexdigest() for place, body in server.files.items()}
        monkeypatch.setitem(SOURCES, name, SOURCES[name]._replace(sizes=SIZES, files=sums))

    return publish


def saved(save, *arrays, **named):
    file = io.BytesIO()
    save(file, *arrays, **named)
    return file.getvalue()


def archive(n_nodes=None):
    part = slice(n_nodes)
    return saved(np.savez, x=X[part], labels=CLASSES[part], **csr_parts("adj", LINKS[part, part]))


def mat():
    """With weights, one direction, self-loops, and classes from 1."""
    links = 3 * sp.triu(LINKS) + sp.eye(len(X))
    return saved(scipy.io.savemat, {"fea": X, "W": links, "gnd": CLASSES[:, None] + 1})


def planetoid():
    tested = np.random.default_rng(0).permutation(np.arange(60, 90))
    x, y = sp.csr_matrix(X), np.eye(3, dtype=int)[CLASSES]
    graph = defaultdict(list, enumerate(LINKS.tolil().rows))
    parts = x[:60], y[:60], x[tested], y[tested], graph
    return *(pickle.dumps(part, 3) for part in parts), saved(np.savetxt, tested, fmt="%d")


def graph_data(attributes):
    links, notes = sp.csr_matrix(LINKS), {"never read": Path()}
    return saved(np.savez, adj_matrix=links, node_attr=attributes, node_label=CLASSES, meta=notes)


def usps():
    def write(file):
        with h5py.File(file, "w") as images:
            for part, rows in (("test", slice(60, None)), ("train", slice(60))):
                images[f"{part}/data"], images[f"{part}/target"] = X[rows], CLASSES[rows]

    return saved(write), saved(np.savetxt, np.transpose(LINKS.nonzero()), fmt="%d")


def lfr():
    labels = np.column_stack([np.arange(len(X)), CLASSES]) + 1
    tables = X, np.transpose(LINKS.nonzero()) + 1, labels
    return [saved(np.savetxt, table, fmt="%d") for table in tables]


def assert_same(graph, attributes, adjacency, labels):
    assert graph.attributes.dtype == np.float32
    assert not (sp.csr_array(graph.attributes) != sp.csr_array(attributes)).nnz
    assert isinstance(graph.adjacency, sp.csr_array)
    assert not (graph.adjacency != adjacency).nnz
    np.testing.assert_array_equal(graph.labels, labels)


def reference(name):
    with np.load(public_file(f"data/{name}.npz")) as file:

        def csr(key):
            parts = tuple(file[f"{key}_{part}"] for part in ("data", "indices", "indptr"))
            return sp.csr_array(parts, shape=file[f"{key}_shape"])

        x = file["attr_matrix"] if "attr_matrix" in file else csr("attr")
        return x, csr("adj"), file["labels"]


def test_the_public_names_and_the_documented_ones():
    assert datasets.__all__ == ["load", "make_lfr"]
    page = (ROOT / "docs" / "datasets.md").read_text(encoding="utf-8")
    assert re.findall(r"^\| `(\w+)` \| [\d,]+ \|", page, re.MULTILINE) == [*NAMES]
    assert {*NAMES} <= {*re.findall(r"\w+", load.__doc__)}
    for name, source in SOURCES.items():
        assert " | ".join([f"`{name}`", *(f"{size:,}" for size in source.sizes)]) in page


def test_digits_has_no_links_and_comes_before_a_file():
    Path("digits").touch()
    x, adjacency, labels = load("Digits")
    assert (x.shape, x.dtype, x.max(), adjacency) == ((1797, 64), np.float32, 1, None)
    np.testing.assert_array_equal(read_named("digits", Request()).labels, labels)


def test_a_download_trains_and_is_then_read_from_the_cache(publish, server, cache):
    publish("cora", mat())
    run = train("Cora", "--out", "out", "--no-report", *QUICK)
    assert f"Downloading cora into {cache}" in run.stderr
    assert (summary()["n_nodes"], summary()["n_edges"]) == SIZES[:2]
    assert_same(load("CORA"), X, LINKS, CLASSES)
    assert len(server.asked) == 1
    assert [*cache.iterdir()] == [cache / "cora.npz"]


@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("wiki", lambda: [mat()]),
        ("pubmed", planetoid),
        ("amazon_photo", lambda: [graph_data(sp.csr_matrix(X))]),
        ("coauthor_physics", lambda: [graph_data(X)]),
        ("amazon_photo", lambda: [archive()]),
        ("usps", usps),
        ("lfr_mu80", lfr),
    ],
)
def test_each_layout_converts(publish, name, files):
    publish(name, *files())
    assert_same(load(name), X, LINKS, CLASSES)


@pytest.mark.parametrize(
    ("name", "folder"),
    [
        ("cora", "mat"),
        ("citeseer", "mat"),
        ("blogcatalog", "mat"),
        ("acm", "mat_multiview"),
        ("dblp", "adgc_npy_zip"),
        ("lfr_mu60", "sdcn_txt"),
    ],
)
def test_the_real_files_match_their_checksums_and_the_reference(server, name, folder):
    for place in SOURCES[name].files:
        server.files[place] = public_file(f"samples/{folder}/{Path(place).name}").read_bytes()
    assert_same(load(name), *reference(name))


@pytest.mark.parametrize("name", SOURCES)
def test_a_folder_of_archives_gives_each_set_with_its_sizes(name, monkeypatch):
    x, adjacency, labels = reference(name)
    monkeypatch.setenv("DCPFAST_DATA", str(public_file("data")))
    assert_same(load(name), x, adjacency, labels)
    assert SOURCES[name].sizes == (len(labels), adjacency.nnz // 2, x.shape[1], labels.max() + 1)


def assert_refused(name, cause, cache):
    message = train(name, "--out", "out", status=2).stderr
    assert re.search(f"Error: cannot get {name}: .*{cause}", message), message
    assert f"set DCPFAST_DATA to a folder that holds {name}.npz" in message
    assert not [*cache.rglob("*")]
    assert not Path("out").exists()


def test_a_cut_transfer_leaves_nothing_and_can_be_repeated(publish, server, cache):
    publish("cora", mat())
    server.cut_at = 1000
    assert_refused("cora", "cut short", cache)
    server.cut_at = None
    assert_same(load("cora"), X, LINKS, CLASSES)


def test_a_wrong_checksum_is_refused_before_anything_is_unpickled(server, cache, monkeypatch):
    server.files = dict(zip(SOURCES["pubmed"].files, planetoid(), strict=True))
    monkeypatch.setattr("dcpfast.datasets.pickles._load", lambda _: pytest.fail("unpickled"))
    assert_refused("pubmed", "ind.pubmed.allx sent a file with the wrong checksum", cache)


def test_a_missing_last_file_leaves_nothing(publish, server, cache):
    publish("pubmed", *planetoid())
    server.files.popitem()
    assert_refused("pubmed", "test.index answered with status 404", cache)


def test_without_a_network_the_message_gives_the_way_out(cache):
    assert_refused("cora", r"no connection to http://127\.0\.0\.1:.*\(Connection refused\)", cache)


def test_other_sizes_than_the_known_ones_are_refused(publish, cache):
    publish("amazon_photo", archive(80))
    assert_refused("amazon_photo", "convert to 80 nodes, .* should have 90 nodes", cache)


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("made",)


def test_a_pickle_builds_only_arrays_even_if_its_checksum_matches(publish, cache):
    publish("pubmed", pickle.dumps(MakesAFolder()), *planetoid()[1:])
    assert_refused("pubmed", r"it asks for \w+\.mkdir", cache)
    publish("amazon_photo", graph_data(MakesAFolder()))
    assert_refused("amazon_photo", r"it asks for \w+\.mkdir", cache)
    assert not Path("made").exists()


def test_a_damaged_copy_in_the_cache_is_replaced(publish, cache):
    publish("cora", mat())
    load("cora")
    copy = cache / "cora.npz"
    copy.write_bytes(copy.read_bytes()[:500])
    assert_same(load("cora"), X, LINKS, CLASSES)


def test_a_cache_that_cannot_be_written_names_both_ways_out(publish, cache):
    publish("cora", mat())
    cache.touch()
    message = train("cora", status=2).stderr
    assert re.search("cannot write to the cache.*DCPFAST_CACHE.*DCPFAST_DATA", message)


def test_the_users_folder_comes_first_and_a_download_fills_its_gaps(publish, server, own):
    publish("cora", mat())
    assert len(load("cora").labels) == 90
    (own / "Cora.npz").write_bytes(archive(80))
    assert len(load("cora").labels) == 80
    assert len(server.asked) == 1


def test_the_users_folder_needs_no_library_for_downloads_or_generating(own, monkeypatch):
    (own / "cora.npz").write_bytes(archive())
    monkeypatch.setattr("dcpfast.datasets", datasets)  # the new import replaces it
    for module in [name for name in sys.modules if name.startswith("dcpfast.datasets")]:
        monkeypatch.delitem(sys.modules, module)
    for module in ("pooch", "requests", "networkit"):
        monkeypatch.setitem(sys.modules, module, None)
    assert_same(importlib.import_module("dcpfast.datasets").load("cora"), X, LINKS, CLASSES)


def test_a_folder_that_does_not_exist_is_not_passed_over(own):
    own.rmdir()
    assert f"DCPFAST_DATA must name a folder, and {own} is none" in train("cora", status=2).stderr


@pytest.mark.parametrize(
    ("files", "n_nodes"),
    [
        (["cora/set.npz"], 80),
        (["cora.npz"], 80),
        (["cora_labels.npz"], 90),
        (["cora/run.json", "cora/embedding.npy"], 90),
        (["cora/idec/run.json", "cora/idec/embedding.npy"], 90),
        (["cora/raw/set.npz"], 80),
    ],
)
def test_data_at_the_path_comes_before_the_name(own, files, n_nodes):
    (own / "cora.npz").write_bytes(archive())
    for file in map(Path, files):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(archive(80))
    assert len(read_named("cora", Request()).labels) == n_nodes
    assert len(load("cora").labels) == 90


def test_a_run_can_write_to_a_folder_with_the_name_of_its_data(own):
    (own / "cora.npz").write_bytes(archive())
    Path("cora.txt").touch()  # as a shell does for `> cora.txt`
    Path("two.txt").write_text("a\nb\n" * 45)
    train("cora", "--labels", "two.txt", "--out", "cora", "--no-report", *QUICK)
    assert (summary("cora")["n_nodes"], summary("cora")["n_clusters"]) == (90, 2)


@pytest.mark.parametrize(
    ("name", "hint"),
    [
        ("citeser", "Did you mean citeseer?"),
        ("Amazon-Photo", "Did you mean amazon_photo?"),
        ("lfr", "Did you mean lfr_mu60 or lfr_mu80?"),
        ("imagenet", f"The names are {', '.join(NAMES)}."),
    ],
)
def test_an_unknown_name_gets_the_near_or_the_known_ones(name, hint):
    expected = f"{name} is not a file, a folder or a built-in data set. {hint}"
    assert expected in train(name, status=2).stderr
    with pytest.raises(ValueError, match=re.escape(hint)):
        load(name)


def test_a_missing_path_gets_no_names():
    assert train("data/cora", status=2).stderr.endswith("a built-in data set\n")


@pytest.mark.parametrize(("name", "stem"), [("hhar", "hhar"), ("Reuters", "reut")])
def test_the_text_files_of_the_authors_load_or_are_asked_for(own, name, stem):
    message = train(name, status=2).stderr
    assert re.search(f"{stem}.txt and {stem}_label.txt .*bdy9527/SDCN.*DCPFAST_DATA", message)
    np.savetxt(own / f"{stem}.txt", X)
    with pytest.raises(FileNotFoundError, match=f"holds no {stem}_label.txt"):
        load(name)
    np.savetxt(own / f"{stem}_label.txt", CLASSES, fmt="%d")
    x, adjacency, labels = load(name)
    assert adjacency is None
    np.testing.assert_array_equal(sp.csr_array(x).toarray(), X)
    np.testing.assert_array_equal(labels, CLASSES)
    np.savetxt("graph.txt", np.transpose(LINKS.nonzero()), fmt="%d")
    assert read_named(name, Request(edges="graph.txt")).links.nnz == LINKS.nnz
