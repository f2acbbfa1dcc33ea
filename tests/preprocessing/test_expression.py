"""What becomes of the values of cells, by their kind, and of new cells on another scale."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score

from dcpfast import GraphClustering, load
from dcpfast.core.metrics import label_scores
from dcpfast.preprocessing.columns import encode, restore_encoding, upgraded_encoding
from dcpfast.preprocessing.columns.base import Expression
from tests import commands
from tests.people import cells

anndata = pytest.importorskip("anndata")
pytestmark = pytest.mark.filterwarnings("error::UserWarning")

RNG, TYPES = np.random.default_rng(0), np.arange(400) % 4
RATES = RNG.lognormal(-1.5, 1.8, 500) * RNG.lognormal(0, 0.5, (4, 500))
COUNTS = RNG.negative_binomial(4, 4 / (4 + RATES[TYPES] * RNG.lognormal(0, 0.6, (400, 1))))
EXPECTED = COUNTS.sum(axis=1, keepdims=True) * COUNTS.sum(axis=0) / COUNTS.sum() + 1e-9
CLEANED = np.maximum(COUNTS - 0.04 * EXPECTED, 0)  # without ambient RNA
SIGNAL = np.where(RNG.random((4, 36)) < 0.3, 6, 1)[TYPES] * RNG.lognormal(0, 0.5, (400, 36))
GAINS = np.geomspace(2, 2000, 36)


def per(total, x=COUNTS):
    return x / x.sum(axis=1, keepdims=True) * total


def standardized(x):
    return (x - x.mean(axis=0)) / np.maximum(x.std(axis=0), 1e-9)


LOGS = np.log1p(per(1e4))
EXACT = {  # forms from which the counts can be had again
    "counts": ("raw counts", COUNTS),
    "cpm": ("depth-normalized values", per(1e6)),
    "shares": ("depth-normalized values", per(1)),
    "log": ("logged values", LOGS),
    "log of another total": ("logged values", np.log1p(per(731.5))),
    "log2 cpm": ("logged values", np.log2(1 + per(1e6))),
    "log10 of counts": ("logged values", np.log10(1 + COUNTS)),
}
FORMS = EXACT | {
    "cleaned": ("fractional counts", CLEANED),
    "estimated": ("fractional counts", COUNTS * RNG.gamma(20, 0.05, COUNTS.shape)),
    "tpm": ("depth-normalized values", per(1e6, COUNTS / RNG.lognormal(0, 0.5, 500))),
    "cpm of some genes": ("depth-normalized values", per(1e6)[:, 50:]),
    "log of some genes": ("logged values", LOGS[:, 50:]),
    "rounded log": ("logged values", LOGS.round(3)),
    "log of cleaned": ("logged values", np.log1p(per(1e4, CLEANED))),
    "log that does not show": ("logged values", np.log1p(per(1e4, CLEANED))[:, 50:]),
    "z-scores": ("scaled values", standardized(LOGS)),
    "residuals": ("scaled values", (COUNTS - EXPECTED) / np.sqrt(EXPECTED + EXPECTED**2 / 100)),
    "pcs": ("components", PCA(40, svd_solver="full").fit_transform(LOGS)),
    "channels": ("intensities", SIGNAL * GAINS),
    "whole channels": ("intensities", (SIGNAL * GAINS).round()),
    "dim channels": ("intensities", SIGNAL * GAINS / 5000),
    "less background": ("intensities", (SIGNAL - 1) * GAINS),
    "cut at the background": ("intensities", np.maximum(SIGNAL - 1.5, 0) * GAINS),
    "arcsinh": ("channels on one scale", np.arcsinh(SIGNAL * GAINS / 5)),
}
VALUES = {name: x for name, (_, x) in FORMS.items()}


def genes(x):
    return Expression(x, np.arange(x.shape[1]).astype(str))


def fit(x, scale="auto"):
    return encode(genes(x), scale)


def dense(x):
    return x.toarray() if sp.issparse(x) else x


def quick(k=4, **settings):
    return GraphClustering(k, epochs=10, n_init=5, random_state=0, **settings)


@pytest.mark.parametrize("name", FORMS)
def test_each_kind_is_recognized_and_gives_the_types(name):
    kind, x = FORMS[name]
    model = quick().fit(genes(x))
    assert model.columns_["X"].startswith(f"{kind}: ")
    assert adjusted_rand_score(TYPES, model.labels_) > 0.9


@pytest.mark.parametrize("name", FORMS)
def test_a_cell_alone_gives_what_it_does_among_all(name):
    encoding, matrix = fit(x := VALUES[name])
    encoding = restore_encoding(encoding.state())
    order = np.argsort(abs(x).max(axis=1))
    for rows in [*order[[0, 1, 200, -1], None], order[:3], order]:
        np.testing.assert_array_equal(encoding.apply(genes(x[rows])), matrix[rows])


@pytest.mark.parametrize("name", FORMS)
def test_without_scale_nothing_changes(name):
    encoding, matrix = fit(x := VALUES[name].astype(np.float32), scale=False)
    np.testing.assert_array_equal(dense(matrix), x)
    np.testing.assert_array_equal(dense(encoding.apply(genes(x))), x)


@pytest.mark.parametrize(
    "x",
    [VALUES["pcs"], VALUES["pcs"][:, :2] + 30, RNG.normal(0.3, 1, (99, 10)), np.eye(40)[TYPES]],
    ids=["pcs", "a plane", "latent", "one-hot"],
)
def test_components_and_one_hot_values_stay(x):
    np.testing.assert_array_equal(dense(fit(x).matrix), x.astype(np.float32))


def test_a_small_panel_of_genes_holds_counts():
    panel = COUNTS[:, np.argsort(COUNTS.mean(axis=0))[-33:]]
    assert fit(panel).encoding.notes["X"].startswith("raw counts")
    assert fit(per(1e4, panel)).encoding.notes["X"].startswith("depth-normalized")


@pytest.mark.parametrize("fitted", EXACT)
def test_a_model_of_any_form_of_counts_takes_every_other_form(fitted):
    encoding, matrix = fit(VALUES[fitted])
    want = np.log1p(per(encoding.total))
    assert encoding.total == pytest.approx(np.median(COUNTS.sum(axis=1)), rel=0.01)
    mixed = np.array([VALUES[[*EXACT][row % len(EXACT)]][row] for row in range(400)])
    for new in [*(VALUES[name] for name in EXACT), mixed]:
        np.testing.assert_allclose(dense(encoding.readable(genes(new))[0].values), want, atol=1e-4)
        np.testing.assert_allclose(encoding.apply(genes(new[7:8])), matrix[7:8], atol=1e-3)


def test_fractional_counts_and_their_logs_are_converted():
    encoding = fit(COUNTS).encoding
    for name in ("cleaned", "log of cleaned"):
        found = dense(encoding.readable(genes(VALUES[name]))[0].values)
        np.testing.assert_allclose(found, np.log1p(per(encoding.total, CLEANED)), atol=1e-4)


@pytest.mark.parametrize("rows", [slice(1), slice(None)], ids=["one", "all"])
@pytest.mark.parametrize(
    ("fitted", "new"),
    [
        (COUNTS, VALUES["z-scores"]),
        (COUNTS, np.log1p(per(7777, CLEANED))),
        (LOGS, np.minimum(CLEANED, 20)),
        (LOGS, np.log2(1 + per(7777, CLEANED))),
        (VALUES["z-scores"], COUNTS),
        (VALUES["z-scores"], LOGS),
        (VALUES["log that does not show"], COUNTS[:, 50:]),
        (VALUES["log that does not show"], per(1e6)[:, 50:]),
        (VALUES["channels"], VALUES["arcsinh"]),
        (VALUES["channels"], VALUES["channels"] * 10),
        (VALUES["arcsinh"], VALUES["channels"]),
        (VALUES["arcsinh"], standardized(VALUES["arcsinh"])),
    ],
)
def test_a_scale_that_cannot_be_converted_is_refused(fitted, new, rows):
    encoding = fit(fitted).encoding
    kind = fit(new).encoding.kind if rows == slice(None) else ""
    with pytest.raises(ValueError, match=f"fitted on {encoding.kind} in X, but .* hold {kind}"):
        encoding.apply(genes(new[rows]))


def test_a_smaller_change_of_gain_gives_a_warning():
    with pytest.warns(UserWarning, match=r"about 1\.6 times as large.*model's intensities"):
        fit(SIGNAL * GAINS).encoding.apply(genes(SIGNAL * GAINS * 1.6))


def test_cells_whose_log_does_not_show_among_others_give_a_warning():
    new = np.vstack([LOGS[:30], np.log1p(per(7777, CLEANED))[:2]])
    with pytest.warns(UserWarning, match="2 cells do not show their scale"):
        fit(COUNTS).encoding.apply(genes(new))


def test_a_model_of_version_1_refuses_what_it_cannot_check():
    state = fit(COUNTS).encoding.state()
    old = {
        name: state["fields"][name] for name in ["genes", "total", "takes_counts", "axes", "origin"]
    }
    encoding = restore_encoding(upgraded_encoding(state | {"fields": old}))
    np.testing.assert_allclose(encoding.apply(genes(LOGS)), fit(COUNTS).matrix, atol=1e-3)
    with pytest.raises(ValueError, match="fitted on raw counts"):
        encoding.apply(genes(np.log1p(per(7777, CLEANED))))


def test_sparse_logs_stay_sparse():
    x = sp.csr_array(sp.vstack([sp.csr_array(LOGS * (COUNTS > 2), dtype=np.float32)] * 100))
    x.resize(40_000, 5000)
    tracemalloc.start()
    encoding = fit(x).encoding
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50 * x.nnz
    assert sp.issparse(encoding.readable(genes(x))[0].values)


@pytest.fixture
def adata():
    """Each place holds the types in an order of its own, so the result shows which was read."""
    logs = pd.DataFrame(LOGS[np.argsort(TYPES, kind="stable")]).rename(index=str, columns=str)
    adata = anndata.AnnData(logs)
    adata.layers["counts"] = sp.csr_matrix(COUNTS.astype(np.float32))
    adata.obsm["X_pca"] = VALUES["pcs"][ORDERS["obsm[X_pca]"]]
    adata.raw = anndata.AnnData(per(1e6)[ORDERS["raw"], :480])
    return adata


ORDERS = {"layers[counts]": np.arange(400), "raw": RNG.permutation(400)}
ORDERS["obsm[X_pca]"] = RNG.permutation(400)
CHOICES = pytest.mark.parametrize(
    ("option", "value", "source", "kind"),
    [
        ("layer", "counts", "layers[counts]", "raw counts"),
        ("layer", "raw", "raw", "depth-normalized values"),
        ("use_rep", "X_pca", "obsm[X_pca]", "components"),
    ],
)


@CHOICES
def test_an_estimator_takes_the_chosen_values(adata, option, value, source, kind):
    model = quick(**{option: value}).fit(adata)
    assert [(key, note.split(":")[0]) for key, note in model.columns_.items()] == [(source, kind)]
    assert adjusted_rand_score(TYPES[ORDERS[source]], model.labels_) > 0.9
    np.testing.assert_array_equal(model.predict(adata[:9]), model.labels_[:9])


def written(adata, path):
    with anndata.settings.override(allow_write_nullable_strings=True):
        adata.write_h5ad(path)
    return path


def found(folder):
    return [*commands.clusters(folder).values()]


@CHOICES
def test_the_commands_take_the_chosen_values(adata, tmp_path, option, value, source, kind):
    path, flag = written(adata, tmp_path / "a.h5ad"), f"--{option.replace('_', '-')}"
    out, same, other = (tmp_path / name for name in ("out", "same", "other"))
    result = commands.train(path, flag, value, "-k", 4, "--out", out, *commands.QUICK)
    assert f"{source}: {kind}" in result.output
    assert adjusted_rand_score(TYPES[ORDERS[source]], found(out)) > 0.9
    commands.predict(out, path, "--out", same)
    assert found(same) == found(out)
    result = commands.predict(
        out, path, "--layer", "X", "--out", other, status=2 * (flag != "--layer")
    )
    if option == "layer":
        assert adjusted_rand_score(np.sort(TYPES), found(other)) > 0.9
    else:
        assert "lacks 40 of the model's 40" in result.output


def test_without_x_a_lone_layer_is_taken_and_several_need_a_choice(tmp_path):
    adata = anndata.AnnData(shape=COUNTS.shape, layers={"spliced": COUNTS})
    path, out = tmp_path / "a.h5ad", tmp_path / "out"
    commands.train(written(adata, path), "-k", 4, "--out", out, *commands.QUICK)
    assert "layers[spliced]" in commands.summary(out)["columns"]
    assert adjusted_rand_score(TYPES, found(out)) > 0.9
    adata.layers["unspliced"] = COUNTS
    result = commands.train(written(adata, path), "--out", tmp_path / "again", status=2)
    assert "spliced, unspliced with --layer" in " ".join(result.output.split())


def test_a_model_of_cells_reads_a_table_of_them():
    encoding, matrix = fit(COUNTS)
    frame = pd.DataFrame(COUNTS.astype(str)).rename(columns=str).assign(sample="a")
    np.testing.assert_array_equal(encoding.apply(frame), matrix)


@pytest.mark.parametrize("container", [np.array, sp.csr_array])
def test_counts_are_scaled_to_the_median_total_and_logged(container):
    counts = np.array([[1, 0, 3], [0, 8, 0], [0, 0, 0], [6, 6, 4]])
    encoding, matrix = fit(container(counts))
    np.testing.assert_allclose(np.expm1(matrix), [[2, 0, 6], [0, 8, 0], [0, 0, 0], [3, 3, 2]], 1e-6)
    np.testing.assert_allclose(encoding.apply(genes(matrix)), matrix, 1e-6)


def test_cells_of_very_different_depths_go_by_their_type():
    rng, types = np.random.default_rng(0), np.arange(600) % 4
    rates = rng.lognormal(0, 1.8, 1000) * np.exp(
        (rng.random((4, 1000)) < 0.15) * rng.normal(0, 0.6, (4, 1000))
    )
    rates = (rates / rates.sum(axis=1, keepdims=True))[types] * rng.lognormal(8, 0.8, (600, 1))
    counts = rng.poisson(rng.gamma(3, rates / 3))
    assert label_scores(types, quick().fit_predict(genes(counts)))["acc"] > 0.9


def test_a_saved_model_finds_genes_by_name(tmp_path):
    adata = cells()
    GraphClustering(3, epochs=5, random_state=0).fit(adata).save(tmp_path / "model")
    model = load(tmp_path / "model")
    np.testing.assert_array_equal(model.predict(adata[:, ::-1].copy()), model.labels_)
    with pytest.warns(UserWarning, match=r"lacks 1 of the model's 30 genes \(G0\)"):
        np.testing.assert_array_equal(model.predict(adata[:, 1:].copy()), model.labels_)
    with pytest.raises(ValueError, match="lacks 20 of"):
        model.predict(adata[:, :10].copy())


def test_the_note_on_counts_names_both_steps():
    counts = np.random.default_rng(0).multinomial(50, np.full(40, 1 / 40), 60)
    assert encode(Expression(counts, np.arange(40).astype(str)), "auto").encoding.notes == {
        "X": "raw counts: scaled to 50 for each cell, then log(1 + x); "
        "reduced to 30 principal components"
    }
