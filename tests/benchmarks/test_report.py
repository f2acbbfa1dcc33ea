"""What `python -m bench.report` makes of a results file."""

import re

import pytest

from bench import report


def results(complete=True, **seconds):
    case = {"kind": "op", "case": "sigmoid", "title": "Sigmoid"}
    rows = [case | {"contender": name, "seconds": value} for name, value in seconds.items()]
    return {"complete": complete, "device": "cpu", "hardware": "X", "versions": {}, "rows": rows}


def test_the_gain_splits_at_the_best_forms_in_torch():
    table = report.gains(results(dcpfast=1, eager=30, compiled=12, algebra=4, keops=2))
    assert table.endswith("| Sigmoid | 3.00 | 4.00 | 12.0 |")


def test_a_command_is_compared_with_the_first_of_its_case():
    ours = {"seconds": 4, "megabytes": 900, "clusters": 7, "nmi": 0.5, "ari": 0.25}
    contenders = {"Ours": ours, "Theirs": {"seconds": 10, "megabytes": 50}}
    table = report.commands({"rows": [{"title": "Data", "contenders": contenders}]})
    assert table.splitlines()[2:] == [
        "| Data | Ours | 4.00 | 1.00 | 900 | 7 | 0.500 | 0.250 |",
        "| Data | Theirs | 10.0 | 2.50 | 50.0 | - | - | - |",
    ]


def test_the_peak_of_a_process_is_that_of_its_largest_size():
    case = {"kind": "process", "case": "identity", "title": "Identity"}
    rows = [case | {"n": n, "megabytes": peak} for n, peak in [(10**6, 1598), (10**3, 500)]]
    assert report.process_memory({"rows": rows}).endswith("| Identity | 1,598 |")


@pytest.mark.parametrize(
    ("name", "row"), [("speed.md", "| Sigmoid | 250 |"), ("scaling.md", "| Sigmoid | - |")]
)
def test_only_a_whole_run_fills_a_page_and_the_prose_stays(name, row):
    def prose(page):
        return re.sub(r"<!-- (\w+) -->.*<!-- /\1 -->", "", page, flags=re.DOTALL)

    path = report.FOLDER / name
    filled = report.filled(path, results(dcpfast=0.25))
    assert row in filled
    assert "(avx512, 2 threads)" not in filled
    assert prose(filled) == prose(path.read_text(encoding="utf-8"))
    with pytest.raises(ValueError, match="partial"):
        report.filled(path, results(complete=False, dcpfast=0.25))
