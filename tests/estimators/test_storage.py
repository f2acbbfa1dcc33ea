import json
import os
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from safetensors import safe_open
from safetensors.torch import save_file
from sklearn.exceptions import NotFittedError

from dcpfast import DCPDEC, SCGC, GraphClustering, SCGCStar, load
from dcpfast.estimators.loading import load_model
from dcpfast.estimators.stored import MODEL, save_model
from dcpfast.methods.dcp_dec import READOUTS
from tests.stored.cases import CASES, FOLDER
from tests.support import ROOT, planted

X, A, CLASSES = planted(60)
NEW_X, NEW_A, _ = planted(12, seed=1)
PLANE = np.c_[np.cos(2 * CLASSES), np.sin(2 * CLASSES)] + X[:, :2] / 9 + X[:, 2:4] / 7
SMALL = {"n_clusters": 3, "hidden": (8,), "epochs": 2, "n_init": 1, "random_state": 0}
PAPER = SMALL | {"embedding_dim": 4, "pretrain_epochs": 1}
STORED = FOLDER / "scgc-1.safetensors"
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


def assert_same(got, want):
    assert type(got) is type(want)
    if sp.issparse(want):
        assert_same(got.toarray(), want.toarray())
    elif isinstance(want, dict):
        assert_same(list(got.items()), list(want.items()))
    elif isinstance(want, list | tuple):
        for pair in zip(got, want, strict=True):
            assert_same(*pair)
    else:
        np.testing.assert_array_equal(got, want, strict=True)


def assert_reloads(model, path, *queries):
    model.save(path)
    loaded = load(path)
    assert type(loaded) is type(model)
    assert vars(loaded).keys() == vars(model).keys()
    for name in vars(model):
        if not name.startswith("_"):
            assert_same(getattr(loaded, name), getattr(model, name))
    for x, links in queries:
        for method in ("predict_proba", "transform"):
            assert_same(*(getattr(m, method)(x, adjacency=links) for m in (loaded, model)))
    loaded.save(again := path.with_name("again"))
    assert_same(MODEL.read(again)["state"], MODEL.read(path)["state"])


@pytest.mark.parametrize(
    "model",
    [
        *(DCPDEC(**PAPER, graph_hidden=[6, 5], readout=readout) for readout in READOUTS),
        DCPDEC(**PAPER, graph_hidden=8, form="paper", backend="reference"),
        SCGC(**PAPER | {"n_clusters": "auto", "max_clusters": 4}),
        SCGCStar(**PAPER | {"hidden": ()}, init="warm"),
    ],
    ids=[*READOUTS, "reference", "scgc", "warm"],
)
def test_a_papers_model_reloads_bit_for_bit(model, path):
    assert_reloads(model.fit(X, adjacency=A), path, (NEW_X, NEW_A), (NEW_X + 1, None))


@pytest.mark.parametrize(
    ("x", "links", "settings"),
    [
        (X, A, {"n_clusters": "auto", "max_clusters": 4, "hidden": (8, 5)}),
        (X + 1, A, {"backend": "reference", "hidden": ()}),
        (X, A, {"use": "links"}),
        (PLANE, None, {"scale": True}),
        (None, A, {}),
    ],
    ids=["both", "dense", "links chosen", "a plane alone", "links alone"],
)
def test_the_default_reloads_bit_for_bit(x, links, settings, path):
    model = GraphClustering(**SMALL | settings).fit(x, adjacency=links)
    new_x = None if x is None else x[:12] * 0.9
    queries = [(new_x, sp.hstack([A[:12], NEW_A]))] + [(new_x, None)] * (x is not None)
    assert_reloads(model, path, *queries)


def test_a_tables_encoding_reloads(path):
    case = CASES["scgc-star-table"]
    model = case.estimator().fit(case.x, adjacency=case.links)
    assert_reloads(model, path, (case.new_x, None))
    assert load(path)._encoding.notes == model._encoding.notes


def test_settings_changed_after_the_fit_are_kept_and_change_no_assignment(path):
    model = DCPDEC(**PAPER, graph_hidden=[8]).fit(X, adjacency=A)
    model.graph_hidden.append(3)
    model.set_params(n_clusters=5, hidden=2, readout="qa", form="paper", backend="reference")
    assert_reloads(model, path, (NEW_X, NEW_A))


@pytest.mark.parametrize(
    "random_state",
    [
        np.random.default_rng(1),
        np.random.Generator(np.random.Philox(1)),
        np.random.RandomState(1),
        np.uint8(1),
    ],
    ids=["pcg", "philox", "legacy", "numpy scalar"],
)
def test_parameters_of_numpy_and_torch_types_give_the_same_next_fit(random_state, path):
    odd = {"n_clusters": np.int64(3), "hidden": (np.int32(8),), "tau": np.float32(0.5)}
    model = SCGC(**PAPER | odd, device=torch.device("cpu"), verbose=np.False_)
    model.set_params(random_state=random_state).fit(X, adjacency=A).save(path)
    loaded = load(path)
    assert loaded.device == torch.device("cpu")
    assert_same(*(m.fit_transform(X, adjacency=A) for m in (loaded, model)))


_ASSIGN = """
import sys, dcpfast
from tests.stored.cases import CASES
case = CASES["auto"]
q = dcpfast.load(sys.argv[1]).predict_proba(case.new_x, adjacency=case.new_links)
print(q.tobytes().hex())
"""


def test_a_new_process_loads_a_runs_folder_and_assigns_the_same_bits(path):
    case = CASES["auto"]
    model = case.estimator().fit(case.x, adjacency=case.links)
    model.save(path)
    printed = subprocess.check_output([sys.executable, "-c", _ASSIGN, path.parent], cwd=ROOT)
    q = model.predict_proba(case.new_x, adjacency=case.new_links)
    assert printed.decode().strip() == q.tobytes().hex()


@pytest.mark.parametrize(
    ("name", "stored"),
    [(name, file.name) for name in CASES for file in sorted(FOLDER.glob(f"{name}-?.safetensors"))],
)
def test_files_of_each_format_give_their_recorded_assignments_also_once_saved_again(
    name, stored, path
):
    case, recorded = CASES[name], json.loads((FOLDER / stored).with_suffix(".json").read_text())
    opened, extra = load_model(FOLDER / stored)
    assert (extra["ids"].tolist(), extra["reading"]) == (["007", "é"], {})
    opened.save(path)
    for model in (opened, load(path)):
        assert model.labels_.tolist() == recorded["labels"]
        assert model.predict(case.x, adjacency=case.links).tolist() == recorded["labels"]
        for method in ("predict_proba", "transform"):
            values = getattr(model, method)(case.new_x, adjacency=case.new_links)
            np.testing.assert_allclose(values, recorded[method], atol=1e-3)


def test_format_1_keeps_its_gaps_and_its_unscaled_frames():
    model = load(FOLDER / "sdcn-empty-1.safetensors")
    assert (set(model.labels_), model.n_clusters_) == ({2, 3}, 8)
    assert load(FOLDER / "scgc-frame-1.safetensors").columns_ == {}


def test_the_upgrade_passes_an_encoding_on_and_adds_no_extra_to_a_file_without(path, monkeypatch):
    as_version_1 = MODEL._replace(version=1, upgrades=())
    contents = as_version_1.read(FOLDER / "scgc-genes-1.safetensors")
    as_version_1.write(path, contents | {"extra": {}})
    monkeypatch.setattr("dcpfast.estimators.stored.upgraded_encoding", lambda old: [old["kind"]])
    upgraded = MODEL.read(path)
    assert (upgraded["encoding"], upgraded["extra"]) == (["genes"], {})


@pytest.mark.parametrize("name", ["sdcn-empty", "dfcn", "kmeans"])
def test_a_baseline_reloads_bit_for_bit(name, path):
    case = CASES[name]
    model = case.estimator().fit(case.x, adjacency=case.links)
    assert_reloads(model, path, (case.new_x, case.new_links))


def edited(path, edit):
    contents = MODEL.read(STORED)
    edit(contents)
    MODEL.write(path, contents)
    return path


def test_a_parameter_that_the_file_lacks_gets_its_default(path):
    def from_before_epochs(contents):
        del contents["parameters"]["epochs"], contents["state"]["design"]["parameters"]["epochs"]

    assert load(edited(path, from_before_epochs)).epochs == SCGC().epochs != load(STORED).epochs


def test_a_model_from_a_gpu_runs_where_there_is_none(path):
    def on_gpu(contents):
        contents["device"] = contents["parameters"]["device"] = "cuda:1"

    model, x = load(edited(path, on_gpu)), CASES["scgc"].x
    assert_same(model.predict(x), model.labels_)
    assert (model.device, load(path, device="cpu").device) == ("auto", "cpu")
    with pytest.raises(ValueError, match="'cuda' is not available"):
        load(path, device="cuda")


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda c: c.update(method="os.system"), "newer dcpfast.* no method 'os.system'"),
        (lambda c: c["parameters"].update(later=1), "newer dcpfast.* no parameter 'later'"),
        (lambda c: c.pop("fitted"), "not a complete dcpfast model"),
        (lambda c: c["state"]["weights"]["encoder"].pop(), "weights of encoder have shapes"),
        (lambda c: c["adjacency"]["indices"].fill(99), "indices must be < 36"),
    ],
)
def test_contents_that_this_release_cannot_use_are_refused(path, edit, message):
    with pytest.raises(ValueError, match=message):
        load(edited(path, edit))


def test_newer_and_foreign_files_are_refused(path):
    MODEL._replace(version=3).write(path, MODEL.read(STORED))
    with pytest.raises(ValueError, match=r"format version 3, newer than.* Upgrade dcpfast"):
        load(path)
    save_file({"weight": torch.ones(2, dtype=torch.bfloat16)}, path)
    with pytest.raises(ValueError, match=r"not a dcpfast model, but a .* of another program"):
        load(path)
    with pytest.raises(ValueError, match="not a dcpfast model, but a dcpfast checkpoint"):
        load(FOLDER / "checkpoint-1.safetensors")
    with pytest.raises(FileNotFoundError, match=r"holds no model\.safetensors"):
        load(FOLDER)


def test_a_cut_or_a_flipped_bit_anywhere_is_refused(path):
    whole = STORED.read_bytes()
    for at in [*range(0, len(whole), 61), len(whole) - 1]:
        for damaged in whole[:at], whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :]:
            path.write_bytes(damaged)
            with pytest.raises(ValueError, match=r"damaged|is not a dcpfast model|newer"):
                load(path)


def test_extra_values_come_back_exactly_and_stay_out_of_the_header(path):
    ids = ["", "a\0", "\ud83d\ude00", "😀", "$array", *(f"node {n}" for n in range(5000))]
    extra = {
        "ids": np.array(ids, object),
        "numbers": [np.arange(6.0).reshape(2, 3).T, np.arange(9)[::-2], np.array(True)],
        "empty": np.zeros((0, 2), np.uint64),
        "a/b": np.ones(1),
        "a": {"b": np.zeros(1), "\udc80": (2**80, float("nan"), None)},
        "odd keys": [{"$array": "a/b"}, {1: np.ones(2)}],
    }
    save_model(load(STORED), path, extra)
    assert_same(load_model(path)[1], extra)
    assert np.isfortran(load_model(path)[1]["numbers"][0])
    with safe_open(path, "numpy") as file:
        assert file.metadata().keys() == {"kind", "format_version", "crc32"}
        assert file.metadata()["format_version"] == "2"


def test_a_failed_save_leaves_the_old_file_and_nothing_else(path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    path.write_text("old")
    with pytest.raises(TypeError, match="of type set"):
        save_model(load(STORED), path, {"labels": {1}})
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space left on device: .*/model\.safetensors'"):
        load(STORED).save(path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


def test_the_file_follows_the_umask(path):
    before = os.umask(0o027)
    try:
        load(STORED).save(str(path))
    finally:
        os.umask(before)
    assert path.stat().st_mode & 0o777 == 0o640


def test_what_cannot_be_saved_is_refused(path):
    class Mine(SCGC):
        pass

    with pytest.raises(NotFittedError):
        SCGC().save(path)
    with pytest.raises(TypeError, match="cannot hold Mine"):
        Mine(**PAPER).fit(X, adjacency=A).save(path)
    with pytest.raises(ValueError, match="not a regular file"):
        load(STORED).save(path.parent)
