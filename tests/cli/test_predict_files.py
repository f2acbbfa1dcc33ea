"""`predict` reads a file as the model's own was read, whichever rows it holds."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

from dcpfast.baselines import KMeans
from tests.commands import QUICK, clusters, predict, summary, train
from tests.support import planted

N = 60
RNG, GROUPS = np.random.default_rng(0), np.arange(N) % 3
ROWS = pd.DataFrame(
    {
        "id": [f"#{row}" if row % 7 == 0 else f"00{row}" for row in range(N)],
        "pain": np.array(["None", "Mild", "NA"])[GROUPS],
        "zip": np.array(["02134", "2134", "A1"])[RNG.integers(3, size=N)],
        "price": np.where(GROUPS, 1 + RNG.integers(1, 999, N) / 1000, 2.5),
        "stock": pd.array(
            np.where(RNG.random(N) < 0.2, None, 900 * GROUPS + np.arange(N)), "Int64"
        ),
        "since": [f"{1 + row % 28:02}/{1 + row % 5:02}/202{row % 3}" for row in range(N)],
        "text": [
            ["oven; flour", "12", "goal, match"][g] + f" w{row % 9}" * g
            for row, g in enumerate(GROUPS)
        ],
        "vector": [str(RNG.normal(group, 1, 3).round(2).tolist()) for group in GROUPS],
    }
)
WAYS = {
    "plain": (ROWS, {}),
    "German": (ROWS, {"sep": ";", "decimal": ","}),
    "no header": (ROWS, {"header": False, "sep": "\t"}),
    "gaps, and no header": (ROWS[["price", "stock"]].assign(k=GROUPS), {"header": False}),
    "years": (
        pd.DataFrame({2000 + at: ROWS["stock"] / at for at in range(1, 6)}).assign(k="a"),
        {},
    ),
    "no ids": (ROWS[["stock", "price"]].fillna(7), {}),
    "one column": (ROWS[["price"]], {"sep": ";", "decimal": ","}),
}


@pytest.fixture(scope="module", params=WAYS)
def run(request, tmp_path_factory):
    frame, options = WAYS[request.param]
    folder = tmp_path_factory.mktemp("run")
    frame.to_csv(folder / "all.csv", index=False, **options)
    train(folder / "all.csv", "-k", 3, "--out", folder / "model", "--no-report", *QUICK)
    assert summary(folder / "model")["n_nodes"] == N
    predict(folder / "model", folder / "all.csv", "--out", folder / "all")
    return folder, frame, options


@settings(max_examples=25)
@given(rows=st.lists(st.integers(0, N - 1), min_size=1, max_size=15, unique=True))
def test_any_subset_of_the_rows_gets_what_it_gets_among_all(run, rows):
    folder, frame, options = run
    frame.iloc[rows].to_csv(folder / "some.csv", index=False, **options)
    predict(folder / "model", folder / "some.csv", "--out", folder / "some", "--overwrite")
    whole, part = (np.load(folder / name / "embedding.npy") for name in ("all", "some"))
    np.testing.assert_allclose(part, whole[rows], atol=1e-4)
    found, want = (clusters(folder / name) for name in ("some", "all"))
    assert [*found.values()] == np.take([*want.values()], rows).tolist()
    assert "id" not in frame or found.items() <= want.items()


@pytest.mark.usefixtures("here")
def test_an_array_keeps_its_column_of_ids():
    x = np.c_[np.arange(90), planted()[0]]
    np.savetxt("all.txt", x)
    np.savetxt("some.txt", x[[7, 3]])
    train("all.txt", "-k", 3, "--out", "model", *QUICK)
    predict("model", "some.txt", "--out", "out")
    assert clusters() == {node: clusters("model")[node] for node in "73"}


@pytest.mark.usefixtures("here")
def test_new_links_are_read_as_the_fitted_ones():
    users, items = np.add(sp.coo_array(planted()[0]).coords, 1)
    pd.DataFrame({"n": 1, "p": users, "r": items}).to_csv("all.csv", index=False)
    train("all.csv", "--ends", "p", "r", "--bipartite", "-k", 3, "--out", "model", *QUICK)
    Path("new.csv").write_text("n,p,r\n1,500,1\n1,500,4\n")
    predict("model", "new.csv", "--out", "out")
    assert clusters() == dict.fromkeys(["p:500", "r:1", "r:4"], clusters("model")["r:1"])


@pytest.mark.usefixtures("here")
@pytest.mark.parametrize("name", ["class", "~label"])
def test_a_column_that_nobody_named_only_scores(name):
    frame = pd.DataFrame(9 * np.eye(3)[GROUPS] + RNG.normal(size=(N, 3))).add_prefix("x")
    frame.assign(**{name: ["economy", "business"] * (N // 2)}).to_csv("t.csv", index=False)
    train("t.csv", "--out", "out", "--no-report", *QUICK)
    assert (summary()["n_clusters_from"], "acc" in summary()["metrics"]) == ("auto", True)
    train("t.csv", "--labels", name, "--out", "named", "--no-report", *QUICK)
    assert summary("named")["n_clusters"] == 2


@pytest.mark.usefixtures("here")
def test_another_separator_puts_the_decimal_mark_in_doubt():
    ROWS[["id", "price"]].to_csv("all.csv", index=False)
    train("all.csv", "-k", 3, "--out", "model", "--no-report", *QUICK)
    Path("new.csv").write_text("id;price\na;1,187\n")
    assert "Pass --decimal" in predict("model", "new.csv", "--out", "out", status=2).stderr


@pytest.mark.usefixtures("here")
def test_a_model_from_python_keeps_its_column_of_ids():
    frame = pd.DataFrame({"member": 50 + 3 * np.arange(N), "x": 9 * GROUPS + RNG.normal(size=N)})
    KMeans(3).fit(frame).save("model")
    frame.iloc[[7, 9]].to_csv("some.csv", index=False)
    predict("model", "some.csv", "--out", "out")
    assert [*clusters()] == ["71", "77"]
