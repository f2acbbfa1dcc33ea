import pytest

from dcpfast.io.locate import locate

PAPER = ["a.txt", "a_graph.txt", "a_label.txt"]
LFR = ["a_att2.txt", "a.txt", "a_label.txt"]


@pytest.fixture
def find(tmp_path):
    def find(present, given):
        for name in present:
            (tmp_path / name).touch()
        return [file.name for file in locate(tmp_path / given) if file]

    return find


@pytest.mark.parametrize("given", ["", "a", "a.txt", "a_label.txt"])
@pytest.mark.parametrize("files", [PAPER, LFR])
def test_any_name_for_a_set_finds_all_of_it(find, files, given):
    assert find([*files, "README.txt"], given) == files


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
        (["a.pdf"], "a.pdf", "must be an .npz archive"),
        ([*PAPER, "b.npz"], "", "several data sets.*a.txt, b.npz"),
        (["a_graph.txt"], "a_graph.txt", "no attributes beside it"),
        ([*LFR, "a_att4.txt"], "a.txt", "several sets of attributes"),
    ],
)
def test_what_is_missing_or_unclear_is_named(find, present, given, message):
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        find(present, given)
