"""Holds all methods to CUDA's rules on mixing devices, without a GPU."""

import subprocess
import sys

import pytest
from torch.utils import backend_registration

from tests.support import ROOT


@pytest.mark.skipif(
    not hasattr(backend_registration, "_setup_privateuseone_for_python_backend"),
    reason="this torch cannot define a device in Python",
)
def test_the_cases_pass_in_a_process_of_their_own():
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "tests/second_device/cases.py"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
