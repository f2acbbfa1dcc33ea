"""Kernels that are missing, stale or wrong for the CPU are an error, never a silent fallback."""

import runpy
import shutil
import sys

import pytest

from dcpfast.ops import _native
from dcpfast.ops._source_hash import source_hash
from tests.support import ROOT


def load():
    return runpy.run_path(_native.__file__)


def test_a_missing_module_says_how_to_rebuild(monkeypatch):
    monkeypatch.setitem(sys.modules, "dcpfast._cpu", None)
    with pytest.raises(ImportError, match=r"do not load.*make setup"):
        load()


def test_a_stale_module_says_how_to_rebuild(monkeypatch):
    monkeypatch.setattr(_native._cpu, "source_hash", "older")
    with pytest.raises(ImportError, match=r"other sources.*make setup"):
        load()


def test_an_edit_to_a_header_changes_the_hash(tmp_path):
    copy = shutil.copytree(ROOT / "csrc", tmp_path / "csrc")
    assert source_hash(copy) == _native._cpu.source_hash
    with (copy / "math" / "kl.h").open("a") as file:
        file.write("\n")
    assert source_hash(copy) != _native._cpu.source_hash


def test_the_instruction_set_can_be_forced(monkeypatch):
    monkeypatch.setenv("DCPFAST_ISA", "BASE")
    assert load()["instruction_set"] == "base"
    monkeypatch.setenv("DCPFAST_ISA", "avx1024")
    with pytest.raises(ImportError, match="this CPU runs only base"):
        load()
