import pickle

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold, cross_validate
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from dcpfast import DCPDEC, SCGC, GraphClustering, SCGCStar, load
from dcpfast.estimators import fingerprints as hashing
from tests.support import planted

X, A, CLASSES = planted()
FRAME = pd.DataFrame(X, [f"n{row}" for row in range(90)]).add_prefix("word ")
# Both checks reach predict_proba, and then read a tag that only classifiers have.
NO_CLASSIFIER = "the check wants predict_proba to have the 2 or 4 columns of a classifier"
EXPECTED = dict.fromkeys(
    ["check_estimator_sparse_array", "check_estimator_sparse_matrix"], NO_CLASSIFIER
)
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(params=[GraphClustering, DCPDEC, SCGC, SCGCStar])
def model(request):
    settings = {} if request.param is GraphClustering else {"pretrain_epochs": 1}
    return request.param(3, hidden=32, epochs=1, n_init=2, **settings)


def test_passes_the_checks_of_scikit_learn(model):
    results = check_estimator(model, expected_failed_checks=EXPECTED, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40
    for result in results:
        if result["status"] == "xfail":
            assert "multi_class" in str(result["exception"].__cause__)


def test_sparse_rows_of_every_format_are_assigned(model):
    """What the two expected failures would have checked."""
    want = model.fit(X).predict_proba(X)
    wide = sp.csr_array(X)
    wide.indices, wide.indptr = wide.indices.astype(np.int64), wide.indptr.astype(np.int64)
    formats = ("csr", "csc", "coo", "lil", "dok", "dia", "bsr")
    for x in (wide, sp.csr_matrix(X), *map(sp.csr_array(X).asformat, formats)):
        np.testing.assert_array_equal(model.predict_proba(x), want)


@pytest.mark.parametrize("routing", [False, True])
def test_a_pipeline_hands_the_links_to_its_last_step(model, routing):
    model.set_params(random_state=0)
    want = clone(model).fit(StandardScaler().fit_transform(X), adjacency=A)
    pipeline = Pipeline([("scale", StandardScaler()), ("cluster", model)])
    with sklearn.config_context(enable_metadata_routing=routing):
        links = {"adjacency" if routing else "cluster__adjacency": A}
        np.testing.assert_array_equal(pipeline.fit_transform(X, **links), want.embedding_)
        np.testing.assert_array_equal(pipeline.fit_predict(X, **links), want.labels_)
        np.testing.assert_array_equal(pipeline.predict(X, adjacency=A), want.labels_)


def test_a_fit_on_a_table_gives_frames_and_survives_pickling(model):
    table = FRAME.assign(color=np.array([*"rgb"])[CLASSES])
    z = model.set_output(transform="pandas").fit_transform(table)
    assert z.index.equals(table.index)
    assert [*z] == [*model.get_feature_names_out(table.columns)]
    copy = pickle.loads(pickle.dumps(model))
    pd.testing.assert_frame_equal(copy.transform(table), model.transform(table))


def test_a_model_that_made_its_own_links_knows_its_rows_again(model, tmp_path):
    x = X + np.random.default_rng(0).normal(0, 0.1, X.shape)
    model.fit(x).save(tmp_path / "model")
    z = load(tmp_path / "model").transform(np.vstack([x[::-1], x[:5] + 1]))
    np.testing.assert_allclose(z[:90], model.embedding_[::-1], atol=1e-5)


def test_a_grid_search_finds_the_count():
    pipeline = Pipeline([("cluster", GraphClustering(epochs=1, n_init=2, random_state=0))])
    grid = {"cluster__n_clusters": np.array([2, 3])}
    search = GridSearchCV(pipeline, grid, scoring="adjusted_rand_score", cv=2).fit(X, CLASSES)
    assert search.best_estimator_[-1].n_clusters_ == 3


ENDS = np.array(sp.triu(A).nonzero())
FORMS = {
    "2 x E": ENDS,
    "E x 2": ENDS.T,
    "N x 2": np.random.default_rng(0).permutation(ENDS.T)[:90],
    "pairs": ENDS.T.tolist(),
    "frame": pd.DataFrame(ENDS.T, columns=["source", "target"]),
    "sparse": A,
    "dense": A.toarray(),
    "graph": nx.from_scipy_sparse_array(A),
}


def folds(x, links, cv):
    """The links that each fit ends up with, and those that it should have."""
    found = cross_validate(
        GraphClustering(3, epochs=0, n_init=1, random_state=0),
        *(x, CLASSES),
        params={"adjacency": links},
        cv=cv,
        scoring="adjusted_rand_score",
        error_score="raise",
        return_estimator=True,
        return_indices=True,
    )
    fits = zip(found["estimator"], found["indices"]["train"], strict=True)
    return [(model.adjacency_.toarray(), A[rows][:, rows].toarray()) for model, rows in fits]


@pytest.mark.parametrize("x", [X, pd.DataFrame(X), FRAME], ids=["array", "frame", "named rows"])
@pytest.mark.parametrize("form", FORMS)
def test_each_fold_refuses_links_that_count_the_rows_of_the_whole(x, form):
    for fold in [*KFold(3).split(X), *KFold(10, shuffle=True, random_state=0).split(X)][:6]:
        with pytest.raises(ValueError, match=r"cross-validation.* cv=\[\(range"):
            folds(x, FORMS[form], [fold])


@pytest.mark.parametrize("form", ["2 x E", "frame", "sparse"])
def test_a_search_on_all_rows_has_all_links(form):
    np.testing.assert_array_equal(*folds(X, FORMS[form], [(range(90), range(90))])[0])


@pytest.mark.parametrize("ids", [np.arange(90), np.arange(1, 91), FRAME.index.to_numpy()])
@pytest.mark.parametrize("has_index", [True, False])
def test_links_that_name_ids_follow_their_rows_into_each_fold(ids, has_index):
    x = pd.DataFrame({"id": ids, "size": CLASSES + X[:, 0] / 9, "age": X[:, 1] - CLASSES})
    links = pd.DataFrame(ids[ENDS.T], columns=["source", "target"])
    for got, want in folds(x.set_index("id") if has_index else x, links, 5):
        np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize("block", [1, 2**20])
def test_fingerprints_find_the_same_row_and_no_other(monkeypatch, block):
    monkeypatch.setattr(hashing, "_BLOCK", block)
    fitted = np.array([[1, 2, 0], [0, 0, 0], [0, 1, 2], [1, 2, 0]], np.float32)
    new = np.array([[0, 1, 2], [2, 1, 0], [1, 2, -0.0], [0, 0, 0], [1, 2.000001, 0]], np.float32)
    for form in (np.asarray, sp.csr_array):
        found = hashing.matches_among(hashing.fingerprints(fitted), form(new))
        assert found.tolist() == [2, -1, 0, 1, -1]
