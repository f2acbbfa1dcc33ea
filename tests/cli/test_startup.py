"""What a command imports, and what it refuses before it has torch."""

import subprocess
import sys

import numpy as np
import pytest

from dcpfast.core.names import DATASET_NAMES, METHOD_NAMES
from dcpfast.core.settings import RULES
from dcpfast.datasets.sources import SOURCES
from dcpfast.estimators.catalog import METHODS
from tests.commands import QUICK, train
from tests.support import planted


@pytest.fixture(autouse=True)
def files(here):
    np.savez(here / "set.npz", x=planted()[0])
    (here / "nodes.csv").write_text("a,b\n1,2\n")


def run(*arguments):
    """Return the exit status, what it said on standard error, and the modules that it imported."""
    done = subprocess.run([sys.executable, "-X", "importtime", *arguments], capture_output=True)
    lines = done.stderr.decode().splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines if line.startswith("import time")}
    return done.returncode, lines[-1], imported


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train nodes.cs", "nodes.cs is not a file, a folder or a built-in data set"),
        ("train citseer", "Did you mean citeseer"),
        ("train nodes.csv --edges egdes.csv", "egdes.csv: No such file"),
        ("train set.npz --method dcpdec", "--method must be one of auto, dcp-dec"),
        (
            "train set.npz --set epoch=3",
            "nor has another method. Did you mean epochs",
        ),
        ("train set.npz -k 0", "n_clusters must be a whole number"),
        ("train set.npz --device gpu", "device must be 'auto', 'cpu'"),
        ("train set.npz --sep ab", "--sep takes one character"),
        ("predict nowhere set.npz", "nowhere: No such file"),
        ("predict . new.csv", "new.csv is not a file"),
        ("cut nowhere -k 3", "nowhere does not exist"),
    ],
)
def test_a_wrong_path_or_option_is_refused_without_torch(command, message):
    status, error, imported = run("-m", "dcpfast", *command.split())
    assert (status, imported & {"torch", "pandas", "scipy"}) == (2, set())
    assert message in error


def test_a_plain_run_leaves_out_what_it_does_not_use():
    status, _, imported = run("-m", "dcpfast.train", "set.npz", "--epochs=2", "--quiet")
    unused = {"scipy.stats", "sklearn.metrics", "sklearn.neighbors", "sklearn.datasets", "PIL"}
    assert (status, "jinja2" in imported, imported & unused) == (0, True, set())


@pytest.mark.parametrize("first", ["from scipy.stats import norm", "import scipy.stats.qmc", ""])
def test_a_deferred_module_works_within_the_first_imports_and_after(first):
    program = f"""
import gc
from dcpfast.cli.startup import first_imports
with first_imports():
    from scipy import stats
    {first}
import scipy.stats
assert stats.norm.cdf(0) == 0.5 and scipy.stats.__file__ and gc.isenabled()
"""
    assert run("-c", program)[0] == 0


def test_a_prefix_of_files_is_still_a_data_set(here):
    np.save(here / "Mine_features.npy", planted()[0])
    assert "Mine_features.npy" in train("mine", "-k3", *QUICK).stdout


def test_the_early_checks_know_every_name():
    assert (*METHODS,) == METHOD_NAMES
    assert ("digits", *SOURCES, "hhar", "reuters") == DATASET_NAMES
    assert RULES.keys() == {name for kind in METHODS.values() for name in kind().get_params()}
