import pytest

from dcpfast.io.locate import locate

PAPER = ["a.txt", "a_graph.txt", "a_label.txt"]
LFR = ["a_att2.txt", "a.txt", "a_label.txt"]


@pytest.fixture
def find(tmp_path):
    def find(present, given):
        for name in present:
            (tmp_path / name).touch()
        return [file.name for file in locate(tmp_path / given)[1:] if file]

    return find


@pytest.mark.parametrize("given", ["", "a", "a.txt", "a_label.txt"])
@pytest.mark.parametrize("files", [PAPER, LFR])
def test_any_name_for_a_set_finds_all_of_it(find, files, given):
    assert find([*files, "README.txt"], given) == files


@pytest.mark.parametrize(
    "files",
    [
        ["nodes.csv", "edges.csv", "labels.csv"],
        ["My data - Nodes.xlsx", "My data - Links.tsv.gz"],
        ["g [Nodes].csv", "g [Edges].csv.zip"],
        ["a.content.gz", "a.cites"],
        ["a_feat.npy", "a_adj.npy", "a_label.npy"],
        ["features.npz", "adj.npz", "y.npy"],
        ["a_graph.npz"],
        ["a_graph.txt"],
    ],
    ids=str,
)
def test_a_folder_is_searched_for_the_usual_names(find, files):
    assert find([*files, "README.txt"], "") == files


def test_a_table_that_is_named_stands_alone(find):
    with pytest.warns(UserWarning, match="edges.csv, pass --edges"):
        assert find(["nodes.csv", "edges.csv"], "nodes.csv") == ["nodes.csv"]


def test_letter_case_changes_nothing(find):
    files = ["A.TXT", "a_Graph.txt", "A_LABEL.TXT"]
    assert find(files, "A.TXT") == files


@pytest.mark.parametrize("given", ["", "a", "a.npz"])
def test_an_archive_stands_alone(find, given):
    assert find(["a.npz", "notes.txt", "._a.npz"], given) == ["a.npz"]


def test_one_of_several_attribute_files_can_be_named(find):
    assert find([*LFR, "a_att4.txt"], "a_att4.txt") == ["a_att4.txt", *LFR[1:]]


@pytest.mark.parametrize(
    ("present", "given", "message"),
    [
        ([], "", "holds no data set"),
        ([], "a.txt", "is not a file"),
        (["a.pdf"], "a.pdf", "must be a table"),
        ([*PAPER, "b.npz"], "", "several data sets.*a.txt, b.npz"),
        (["a_label.txt"], "a_label.txt", "no attributes or links beside it"),
        ([*LFR, "a_att4.txt"], "a.txt", "several sets of attributes"),
    ],
)
def test_what_is_missing_or_unclear_is_named(find, present, given, message):
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        find(present, given)
