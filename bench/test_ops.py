"""Each op against its rivals, and the two N x N losses as N grows."""

import subprocess
import sys

import pytest

from bench.cases import GROWING, OPS
from bench.measure import check_agreement
from tests.support import ROOT

SIZES = [1_000, 10_000, 100_000, 1_000_000]
ENTRIES = [
    pytest.param(name, who, marks=[pytest.mark.quick] if who in ("dcpfast", "eager") else [])
    for name, case in OPS.items()
    for who in case.contenders
]


@pytest.mark.parametrize(("case", "contender"), ENTRIES)
def test_op(timed, row, device, case, contender):
    row.update(title=OPS[case].title, work=OPS[case].work)
    run = OPS[case].prepare(contender, device)
    if contender == "dcpfast":
        run()
    else:
        check_agreement(run(), OPS[case].prepare("dcpfast", device)())
    timed(run)


@pytest.mark.parametrize("n", SIZES)
@pytest.mark.parametrize("case", GROWING)
def test_op_growth(timed, row, device, case, n):
    op = GROWING[case](n)
    row["title"] = op.title.replace(f", N = {n:,}", "")
    run = op.prepare("dcpfast", device)
    run()
    timed(run)


@pytest.mark.parametrize("n", SIZES[-1:])
@pytest.mark.parametrize("case", GROWING)
def test_process(row, device, case, n):
    command = [sys.executable, "-m", "bench.process_peak", case, str(n), str(device)]
    row["megabytes"] = float(subprocess.check_output(command, cwd=ROOT))
    row["title"] = GROWING[case](n).title
