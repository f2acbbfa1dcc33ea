"""A run's folder: what may be replaced in it, who holds it, and what counts as the same run."""

import json
import os
import shutil
import signal
import subprocess
import sys
from hashlib import sha256
from pathlib import Path

import numpy as np
import pytest

from dcpfast import load
from tests.commands import predict, reproduce, summary, train
from tests.people import cells
from tests.stopping import Steps
from tests.stored.cases import FOLDER, A, X

# The options of the stored run, which a release wrote with format version 1.
SMALL = ["--method=scgc", "--epochs=3", "--backend=reference", "--quiet", "-k3"]
SMALL += ["--set=hidden=8", "--set=pretrain_epochs=2", "--set=embedding_dim=2"]
RUN = ["set.npz", *SMALL, "--out=out"]
BARE = [*RUN, "--no-report"]
PREDICTION = [FOLDER / "run-1", "set.npz", "--out=out"]
STUDY = ["--quick", "--datasets=digits", "--methods=kmeans", "--set=n_init=1", "--out=out"]
WRITTEN = ["assignments.csv", "embedding.npy", "model.safetensors", "report.html", "run.json"]
WRITTEN = sorted([*WRITTEN, "clusters.csv", "markers.csv"])


@pytest.fixture(autouse=True)
def _in_a_folder_with_data(here):
    np.savez("set.npz", attr_matrix=X, adj_matrix=A)


def files(folder="out"):
    found = sorted(Path(folder).rglob("*"))
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in found}


def put(name, text="mine"):
    Path("out", name).parent.mkdir(parents=True, exist_ok=True)
    Path("out", name).write_text(text)


def refusal(command, *arguments):
    """Return the message of a command that must leave everything as it is."""
    before = files(".")
    message = command(*arguments, status=2).stderr
    assert files(".") == before
    return message


def date(path, seconds):
    os.utime(path, (1.7e9 + seconds, 1.7e9 + seconds))


def released_run():
    shutil.copytree(FOLDER / "run-1", "out")
    for name in files():
        date(f"out/{name}", 0)


def test_run_json_lists_what_the_run_wrote():
    train(*RUN)
    assert [*files()] == WRITTEN
    assert summary()["files"] == {name: sha256(files()[name]).hexdigest() for name in WRITTEN[:-1]}


@pytest.mark.parametrize("name", [*WRITTEN, "checkpoint.safetensors"])
@pytest.mark.parametrize("flags", [[], ["--overwrite"], ["--resume"]])
def test_a_file_of_the_users_is_never_replaced(name, flags, monkeypatch):
    steps = Steps(monkeypatch)
    put(name, '{"format_version": 1, "files": {}}')
    assert f"{name} is not on record" in refusal(train, *RUN, *flags)
    assert steps.taken == 0


@pytest.mark.parametrize("kind", ["folder", "dangling link", "link to the run's own"])
def test_nor_is_a_folder_or_a_link(kind):
    train(*BARE)
    Path("out/embedding.npy").rename("kept.npy")
    if kind == "folder":
        put("embedding.npy/notes.txt")
    else:
        Path("out/embedding.npy").symlink_to("../gone" if "dangling" in kind else "../kept.npy")
    assert "embedding.npy is not on record" in refusal(train, *BARE, "--overwrite")


@pytest.mark.parametrize(
    ("command", "arguments"), [(train, BARE), (predict, [*PREDICTION, "--no-report"])]
)
def test_files_that_a_run_does_not_need_stay_through_any_number_of_runs(command, arguments):
    names = ["report.html", "clustered.h5ad", ".writing-x/a", ".writing-abcd1234/run.json"]
    names += ["checkpoint.safetensors"] * (command is predict)
    for name in names:
        put(name)
    command(*arguments)
    assert "pass --overwrite" in refusal(command, *arguments)
    for _ in range(2):
        command(*arguments, "--overwrite")
    assert [files()[name] for name in names] == [b"mine"] * len(names)


@pytest.mark.parametrize("name", WRITTEN)
def test_a_result_that_was_edited_is_the_users(name):
    train(*RUN)
    path = Path("out", name)
    was, old = path.stat(), path.read_bytes()
    path.write_bytes(old.replace(b"set.npz", b"new.npz") if name == "run.json" else old[::-1])
    os.utime(path, ns=(was.st_atime_ns, was.st_mtime_ns))
    assert f"{name} is not on record" in refusal(train, *RUN, "--overwrite")


def test_an_earlier_runs_other_files_go_unless_they_were_edited():
    cells().write_h5ad("cells.h5ad")
    train("cells.h5ad", *RUN[1:])
    put("report.html")
    shutil.copytree("out", "copy", copy_function=shutil.copy)
    train(*BARE, "--out=copy", "--overwrite")
    assert ([*files("copy")], files("copy")["report.html"]) == (WRITTEN, b"mine")


def test_a_copy_of_cells_is_refused_before_training(monkeypatch):
    steps = Steps(monkeypatch)
    cells().write_h5ad("cells.h5ad")
    put("clustered.h5ad")
    assert "clustered.h5ad is not on" in refusal(train, "cells.h5ad", *RUN[1:], "--overwrite")
    assert steps.taken == 0


@pytest.mark.parametrize("given", ["out/embedding.npy", "out/../out/embedding.npy", "soft", "hard"])
@pytest.mark.parametrize("command", [train, predict])
def test_an_earlier_result_that_is_now_the_input_stays(command, given):
    train(*BARE, "--out=first")
    predict("first", "set.npz", "--out=out")
    if given in ("soft", "hard"):
        (os.symlink if given == "soft" else os.link)("out/embedding.npy", given := "z.npy")
    arguments = [given, *SMALL] if command is train else ["first", given]
    message = refusal(command, *arguments, "--out", Path("out").resolve(), "--overwrite")
    assert "embedding.npy is an input" in message


def test_so_do_earlier_results_that_give_labels_or_cells():
    cells().write_h5ad("cells.h5ad")
    train("cells.h5ad", *BARE[1:])
    again = [*BARE[1:], "--overwrite"]
    assert "clustered.h5ad is an input" in refusal(train, "out/clustered.h5ad", *again)
    labels = "--labels=out/assignments.csv:cluster"
    assert "assignments.csv is an input" in refusal(train, "cells.h5ad", labels, *again)


@pytest.mark.parametrize(
    ("command", "arguments"), [(train, [".", *SMALL]), (predict, [FOLDER / "run-1", "."])]
)
def test_results_may_lie_beside_their_data(command, arguments):
    before = files(".")
    for _ in range(2):
        command(*arguments, "--out=.", "--overwrite")
    assert files(".").items() > before.items()
    assert summary(".")["n_nodes"] == len(X)


def test_a_file_that_appears_during_training_stays(monkeypatch):
    Steps(monkeypatch).at(1, lambda: put("embedding.npy"))
    assert "embedding.npy is not on record" in train(*BARE, "--overwrite", status=2).stderr
    assert files() == {"embedding.npy": b"mine"}


def test_a_failed_write_leaves_the_earlier_run_whole(monkeypatch):
    def full(*_, **__):
        raise OSError(28, "No space left on device")

    train(*BARE)
    monkeypatch.setattr("dcpfast.cli.run_folder.files.write_report", full)
    assert "No space left" in refusal(train, *RUN, "--overwrite", "--seed=1")


@pytest.mark.parametrize("moved", range(4))
@pytest.mark.parametrize("earlier", [released_run, lambda: train(*BARE)], ids=["1", "2"])
def test_runs_that_end_between_two_files_leave_none_unclaimed(earlier, moved, monkeypatch):
    class Killed(BaseException):
        pass

    def replace(source, target, replace=Path.replace):
        if Path(target).parent == Path("out") and not next(left):
            raise Killed
        return replace(source, target)

    earlier()
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace)
        for seed, count in [(1, moved), (2, 1)]:
            left = iter(range(count, -1, -1))
            with pytest.raises(Killed):
                train(*BARE, "--overwrite", f"--seed={seed}")
    assert not Path("out/run.json").exists()
    assert "pass --overwrite" in refusal(train, *BARE)
    train(*BARE, "--resume")
    assert [*files()] == [name for name in WRITTEN if name != "report.html"]


def test_a_folder_is_held_by_one_run_until_that_is_killed():
    hold = (
        "import sys; from pathlib import Path\n"
        "from dcpfast.cli.run_folder.lock import held_folder\n"
        "with held_folder(Path('out')): print(flush=True); sys.stdin.read()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", hold], **pipes) as other:
        other.stdout.readline()
        for command, arguments in [(train, [*RUN, "--overwrite"]), (predict, PREDICTION)]:
            assert "another run is using out" in refusal(command, *arguments)
        assert "another run is using out" in refusal(reproduce, *STUDY, "--studies=times")
        other.kill()
    assert other.returncode == -signal.SIGKILL
    train(*RUN)
    assert [*files()] == WRITTEN


def test_a_run_holds_its_folder_while_it_trains(monkeypatch):
    messages = []
    Steps(monkeypatch).at(1, lambda: messages.append(predict(*PREDICTION, status=2).stderr))
    train(*BARE)
    assert "another run is using out" in messages[0]


def test_a_failed_run_leaves_no_new_folder():
    assert "more clusters" in refusal(train, *RUN, "-k99", "--out=a/b/c")
    assert "missing.csv" in refusal(predict, FOLDER / "run-1", "missing.csv")


@pytest.mark.parametrize("earlier", [released_run, lambda: train(*BARE)], ids=["1", "2"])
def test_only_the_same_run_is_finished(earlier):
    earlier()
    before, is_released = files(), earlier is released_run
    same = train(Path("set.npz").resolve(), *RUN[1:], "--resume", "--device=cpu")
    assert (same.stdout, files()) == (
        "The run in out is finished, so there is nothing to resume.\n",
        before,
    )
    again = [*RUN, "--resume"]
    assert ": n_clusters was 3 and is now 5. Pass" in refusal(train, *again, "-k5")
    assert ": random_state was 0 and is now 1. Pass" in refusal(train, *again, "--seed=1")
    assert "method was 'scgc' and is now 'dec'" in refusal(train, *again, "--method=dec")
    for x, links, named in [
        (X[:, 1:], A, "attributes"),
        (X, A @ A, "n_edges" if is_released else "links"),
    ]:
        np.savez("set.npz", attr_matrix=x, adj_matrix=links)
        assert f"{named} was" in refusal(train, *again)
    train(*again, "--overwrite")
    assert summary()["format_version"] == 2


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"attr_matrix": X[::-1]}, "attributes"),
        ({"node_names": [f"n{i}" for i in range(len(X))]}, "ids"),
        ({"labels": np.arange(len(X)) % 3}, "labels"),
    ],
)
def test_data_of_the_same_size_is_told_apart(change, named):
    train(*BARE)
    np.savez("set.npz", **{"attr_matrix": X, "adj_matrix": A} | change)
    assert f"finished: {named} was" in refusal(train, *BARE, "--resume")


def test_a_table_is_scaled_by_either_name_as_released_runs_have_it():
    np.savetxt("set.csv", X, delimiter=",", header="a,b,c,d,e,f", comments="")
    train("set.csv", *BARE[1:], "--set=scale=true")
    assert "nothing to resume" in train("set.csv", *BARE[1:], "--resume").stdout


def test_a_prediction_is_no_finished_training():
    predict(*PREDICTION)
    assert "pass --overwrite" in refusal(train, *RUN, "--resume")


def test_a_released_run_is_replaced_on_request():
    released_run()
    put("clustered.h5ad")
    date("out/clustered.h5ad", 0)
    assert load("out").n_clusters_ == 3
    assert "pass --overwrite" in refusal(train, *BARE)
    shutil.copy("set.npz", "other.npz")
    assert "data was 'set.npz'" in refusal(train, "other.npz", *RUN[1:], "--resume")
    train(*BARE, "--overwrite", "-k2")
    assert (summary()["n_clusters"], files()["clustered.h5ad"]) == (2, b"mine")
    assert "report.html" not in files()


@pytest.mark.parametrize(
    ("name", "old", "new", "seconds"),
    [
        ("assignments.csv", b"cluster", b"group", 0),
        ("embedding.npy", b"<f4", b"<i4", 0),
        ("report.html", b"</html>", b"</html>mine", 0),
        ("report.html", b"Training", b"Learning", 60),
        ("report.html", b"Training", b"Learning", -60),
    ],
)
def test_what_was_edited_in_a_released_run_stays(name, old, new, seconds):
    released_run()
    Path("out", name).write_bytes(files()[name].replace(old, new))
    date(f"out/{name}", seconds)
    assert f"{name} is not on record" in refusal(train, *RUN, "--overwrite")


def test_a_model_saved_into_a_released_run_stays():
    released_run()
    load("out").save("out/model.safetensors")
    assert "is not on record" in refusal(train, *RUN, "--overwrite")


def test_a_released_prediction_cannot_be_told_from_the_users_files():
    predict(*PREDICTION)
    Path("out/run.json").unlink()
    assert "move it away" in refusal(predict, *PREDICTION, "--overwrite")


def test_a_newer_run_json_is_named():
    train(*BARE)
    put("run.json", json.dumps(summary() | {"format_version": 3}))
    for flag in ("--overwrite", "--resume"):
        assert "format version 3, newer than" in refusal(train, *BARE, flag)


@pytest.mark.parametrize("name", ["results.md", "real.csv", "real.png", "maps-digits.png"])
def test_reproduce_replaces_no_file_of_the_users(name):
    put(name)
    message = refusal(reproduce, *STUDY, "--studies", "real", "maps")
    assert f"{name} is not on record" in message


def test_reproduce_replaces_its_own_pages_of_any_earlier_command():
    for study in ("times", "real", "times"):
        reproduce(*STUDY, "--studies", study)
    assert {"times.csv", "real.csv", "real.png"} < {*files()}
    put("times.csv")
    assert "times.csv is not on record" in refusal(reproduce, *STUDY, "--studies=times")


@pytest.mark.parametrize("edited", [None, "results.md", "times.csv"])
def test_reproduce_goes_on_in_a_released_folder(edited):
    reproduce(*STUDY, "--studies", "times", "real")
    Path("out/reproduction.json").unlink()
    for name in files():
        date(f"out/{name}", 60 * (name == edited))
    again = [*STUDY, "--studies=times"]
    if edited:
        assert f"{edited} is not on record" in refusal(reproduce, *again)
    else:
        reproduce(*again)
        assert b"real.csv" not in files()["results.md"]
