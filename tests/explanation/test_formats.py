import pandas as pd
import pytest

from dcpfast.explanation import formats
from dcpfast.preprocessing.columns.parsing import years
from dcpfast.preprocessing.columns.units import DATE, unit_of


@pytest.mark.parametrize(
    ("value", "beside", "printed"),
    [
        (5076.02, 3710.7, "5076"),
        (2008.14, 2007.91, "2008.1"),
        (0.012345, 0, "0.0123"),
        (-1.5e308, 1.5e308, "-1.50e+308"),
        (2e-9, 2e-9, "2.00e-09"),
    ],
)
def test_a_mean_has_the_digits_that_tell_it_from_the_other(value, beside, printed):
    assert formats.number(value, beside) == printed


def test_only_none_and_all_print_as_0_and_100_percent():
    shares = [0, 1e-6, 0.004, 0.5, 0.996, 1 - 1e-6, 1]
    assert " ".join(map(formats.percent, shares)) == "0% <0.1% 0.4% 50% 99.6% >99.9% 100%"


@pytest.mark.parametrize(
    ("name", "cells", "said"),
    [
        ("mass_g", [1], "-12,500 g"),
        ("Length (mm)", [1], "-12,500 mm"),
        ("speed [km/h]", [1], "-12,500 km/h"),
        ("price", ["$3", "n/a", "$4.50"], "-$12,500"),
        ("growth", ["3 %", "5 %"], "-12,500%"),
        ("bill", ["39.1 mm", "40mm", "?"], "-12,500 mm"),
        ("wait", pd.to_timedelta([1], "h"), "-3.47 h"),
        ("temp_min", [1], "-12,500"),
        ("score (final)", [1], "-12,500"),
        ("price_per_kg", [1], "-12,500"),
    ],
)
def test_a_number_has_the_unit_of_its_cells_or_its_name(name, cells, said):
    assert formats.amount(-12_500.0, 0, unit_of(pd.Series(cells, name=name))) == said


@pytest.mark.parametrize("day", ["1899-12-31", "1970-01-01", "2024-02-29", "2200-12-31"])
def test_a_date_is_printed_as_it_was_read(day):
    assert formats.amount(years(pd.Series([day]))[0], 2000, DATE) == day
