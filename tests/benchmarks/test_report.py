"""What `python -m bench.report` makes of a results file."""

import pytest

from bench import report


def results(complete=True, **seconds):
    case = {"kind": "op", "case": "sigmoid", "title": "Sigmoid"}
    rows = [case | {"contender": name, "seconds": value} for name, value in seconds.items()]
    return {"complete": complete, "device": "cpu", "hardware": "X", "versions": {}, "rows": rows}


@pytest.mark.parametrize(
    ("seconds", "end"),
    [
        ({"compiled": 2.4}, "| 2.40 | yes |"),
        ({"compiled": 2.2}, "| 2.20 | **no** |"),
        ({"eager": 9}, "| - | not measured |"),
    ],
)
def test_a_target_is_met_missed_or_not_measured(seconds, end):
    assert report.targets(results(dcpfast=1, **seconds)).endswith(end)


def test_the_gain_splits_at_the_best_forms_in_torch():
    table = report.gains(results(dcpfast=1, eager=30, compiled=12, algebra=4, keops=2))
    assert table.endswith("| Sigmoid | 3.00 | 4.00 | 12.0 |")


def test_only_a_whole_run_fills_the_page_and_the_prose_stays():
    page = report.PAGE.read_text(encoding="utf-8")
    filled = report.filled(page, results(dcpfast=0.25))
    assert "| Sigmoid | 250 |" in filled
    assert filled.partition("<!--")[0] == page.partition("<!--")[0]
    assert filled.rpartition("-->")[2] == page.rpartition("-->")[2]
    with pytest.raises(ValueError, match="partial"):
        report.filled(page, results(complete=False, dcpfast=0.25))
