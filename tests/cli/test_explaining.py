"""--name, --compare, what `predict` says of new nodes, and --help."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dcpfast import SCGC
from dcpfast.core.names import AUTO_SETTINGS
from dcpfast.estimators.catalog import METHODS
from tests.commands import QUICK, clusters, cut, predict, summary, train
from tests.people import people

NODES = people(300)[0]
NODES["nick"] = [f"the {word} one {i}" for i, word in enumerate(NODES["group"])]
RUN = ["people.csv", "-k3", "--quiet", *QUICK]


@pytest.fixture(autouse=True)
def _in_a_folder_with_a_table(here):
    NODES.to_csv("people.csv", index=False)


def described(folder):
    return pd.read_csv(Path(folder, "clusters.csv"))


def test_named_and_compared_columns_are_no_attributes():
    printed = train(*RUN, "--name=NICK", "--compare", "group", "income", "--out=out").stdout
    train(*RUN, "--ignore=nick,group,income", "--out=plain")
    assert summary()["checksums"] == summary("plain")["checksums"]
    found, labels = described("out"), np.array([*clusters().values()], int)
    for row in found.itertuples():
        assert f"{row.cluster}  100  {row.name}\n" in printed
        assert row.typical.startswith(f"the {row.group.removesuffix(' 100%')} one")
        assert row.income == f"median {NODES['income'][labels == row.cluster].median():,.0f}"

    NODES.assign(nick="new " + NODES["nick"]).to_csv("new.csv", index=False)
    predict("out", "new.csv", "--compare=city", "--out=new")
    assert described("new")["typical"].str.startswith("new the").all()
    assert described("new")["city"].str.endswith("100%").all()
    cut("out", "-k2", "--name=id", "--no-report", "--out=two")
    assert described("two")["typical"].str.startswith("p0-").all()
    assert "income" in described("two")
    cut("two", "-k3", "--compare=city", "--out=three")
    cut("three", "-k4", "--out=four")
    assert described("four").filter(["income", "city"]).shape == (4, 2)
    assert described("four")["typical"].str.startswith("p0-").all()
    predict("two", "new.csv", "--out=new", "--overwrite")
    assert described("new")["typical"].str.startswith("p0-").all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("people.csv --name=alias", "--name: people.csv has no column 'alias'; it has id, age"),
        ("people.csv --name=nick,id", "--name takes one column"),
        ("people.csv --compare=age,shop", "--compare: people.csv has no column 'shop'"),
        ("digits --compare=age", "--compare names columns of a table, and digits has none"),
    ],
)
def test_a_wrong_column_is_refused(arguments, message):
    assert message in train(*arguments.split(), status=2).stderr


@pytest.mark.parametrize("method", ["auto", "scgc"])
def test_predict_tells_the_shares_then_and_now_and_the_rows_that_fit_none(method):
    columns = ["id", "age", "income", "city"]
    NODES[columns].to_csv("people.csv", index=False)
    train(*RUN, f"--method={method}", "--out=out")
    new = people(300, seed=1)[0][columns].query("city != 'Oslo'").reset_index(drop=True)
    new.loc[:1, "age"] *= 12  # in months
    new.to_csv("new.csv", index=False)
    printed = predict("out", "new.csv", "--out=new").stdout

    then, now = described("out"), described("new")
    assert (now["name"].tolist(), now["share_then"].tolist()) == (
        then["name"].tolist(),
        then["share"].tolist(),
    )
    assert sorted(now["share"]) == pytest.approx([0, 0.5, 0.5], abs=0.011)
    page = Path("new/report.html").read_text("utf-8")
    unfit = re.findall(r">(p1-\d+)<", page)
    assert {*unfit[:2]} == {*new["id"][:2]}
    assert now["unfit"].sum() == len(unfit) < 6
    assert f"; {len(unfit)} of them unlike any" in printed
    assert (page.count("shrank"), "only by its embedding" in page) == (1, False)


def test_fitted_nodes_that_new_links_name_do_not_count_as_new():
    links = people()[1]
    links.to_csv("ties.csv", index=False)
    train("ties.csv", *RUN[1:], "--out=out")
    Path("new.csv").write_text(f"source,target\nnew,{links['source'][0]}\nlone,other\n")
    predict("out", "new.csv", "--out=new")
    page = Path("new/report.html").read_text("utf-8")
    assert ("3 new nodes in" in page, "2 nodes that fit no cluster" in page) == (True, True)
    assert "lone" not in described("new")["typical"].str.cat()


def test_a_model_that_went_by_links_needs_none_of_its_columns():
    people(300)[1].to_csv("ties.csv", index=False)
    train(*RUN, "--edges=ties.csv", "--set=use=links", "--out=out")
    NODES[["id", "age"]].to_csv("new.csv", index=False)
    predict("out", "new.csv", "--edges=ties.csv", "--out=new")
    assert clusters("new") == clusters()
    assert "300 new nodes" in Path("new/report.html").read_text("utf-8")


def test_a_model_from_python_has_plain_names_and_says_what_it_cannot_judge():
    SCGC(3, epochs=5, hidden=32, random_state=0).fit(NODES[["age", "city"]]).save("model")
    predict("model", "people.csv", "--out=new")
    assert described("new")["name"].tolist() == ["cluster 0", "cluster 1", "cluster 2"]
    assert "only by its embedding" in Path("new/report.html").read_text("utf-8")


@pytest.mark.parametrize("command", [train, cut, predict])
def test_help_has_every_option_in_a_group(command):
    printed = command("--help").stdout
    assert re.search(
        r"Reading the results:\n  --name.*--export.*\n\nWhere they go", printed, re.DOTALL
    )
    assert re.search(r"Other options:\n  -h, --help .*\n(\n|\Z)", printed)


def test_plain_help_lists_the_defaults_settings():
    assert {*AUTO_SETTINGS} == METHODS["auto"]().get_params().keys()
    assert ", ".join(AUTO_SETTINGS) in " ".join(train("--help").stdout.split())


@pytest.mark.parametrize("method", METHODS)
def test_help_gives_each_setting_of_a_method_a_default_and_a_meaning(method):
    printed = train("--help", f"--method={method.upper()}").stdout.partition("for --set:")[2]
    listed = re.findall(r"^  (\w+)=\S+\s{2,}(\S)", printed, re.MULTILINE)
    assert {name for name, _ in listed} == METHODS[method]().get_params().keys()
    assert len(listed) == len(re.findall(r"^  \w", printed, re.MULTILINE))


def test_help_refuses_an_unknown_method():
    assert "--method must be one of" in train("--method", "scg", "--help", status=2).stderr
