"""What becomes of a table's columns."""

import numpy as np
import pandas as pd
import pytest

from dcpfast import GraphClustering
from dcpfast.core.metrics import label_scores
from dcpfast.preprocessing.columns import encode
from dcpfast.preprocessing.columns.parsing import holds, numbers, years
from tests.people import people
from tests.support import block_model, planted

TABLE = people()[0].drop(columns="group")


def accuracy(frame, classes, links=None):
    model = GraphClustering(classes.max() + 1, epochs=10, n_init=5, random_state=0)
    return label_scores(classes, model.fit_predict(frame, adjacency=links))["acc"]


@pytest.mark.parametrize(
    ("cells", "want"),
    [
        (["1,5", "1,234", "NA"], [1.5, 1.234, np.nan]),
        (["1,234.5", "1,234", "?"], [1234.5, 1234, np.nan]),
        (["1.234,5", "1.234", "1 234"], [1234.5, 1234, 1234]),
        (["$5", "12%", "(3)", "4-", "\u22122", "\uff17"], [5, 12, -3, -4, -2, 7]),
        (["Yes", "no", "TRUE", ""], [1, 0, 1, np.nan]),
    ],
)
def test_numbers_as_people_write_them(cells, want):
    assert holds(pd.Series(cells)) == "number"
    np.testing.assert_array_equal(numbers(pd.Series(cells)), want)


@pytest.mark.parametrize(
    "text", ["2020-07-02", "2020-07-02T02:00+02:00", "2020/7/2", "2.7.2020", "2 July 2020"]
)
def test_dates_as_people_write_them(text):
    assert holds(pd.Series([text])) == "date"
    assert years(pd.Series([text]))[0] == pytest.approx(1970 + 18445 / 365.2425, abs=1e-6)


def test_gaps_and_junk_get_the_median_and_are_counted():
    frame = pd.DataFrame({"x": ["1", "", "8", "lots", *["3"] * 9]})
    with pytest.warns(
        UserWarning, match="1 cells hold no number, such as 'lots'|2 empty"
    ) as warned:
        matrix = encode(frame, False).matrix
    assert len(warned) == 2
    assert matrix[:4, 0].tolist() == [1, 3, 8, 3]


def test_units_and_a_wild_cell_do_not_matter():
    want = encode(TABLE, True).matrix
    np.testing.assert_allclose(
        encode(TABLE.eval("income = income * 1e9"), True).matrix, want, atol=1e-5
    )
    wild = encode(pd.DataFrame({"age": [10**9, *TABLE["age"][1:]]}), True).matrix
    want = encode(TABLE[["age"]], True).matrix
    np.testing.assert_allclose(wild[1:, 0], want[1:, 0], atol=0.1)


def test_each_kind_of_column_is_recognized():
    frame = TABLE.assign(
        views=np.random.default_rng(0).lognormal(0, 3, 90),
        zip=["01234", "80331", "80333"] * 30,
        row=range(90),
        nothing=None,
    )
    notes = encode(frame, True).encoding.notes
    assert [note.split(";")[0] for note in notes.values()] == [
        "left out: its values hardly repeat, like identifiers",
        "number, standardized",
        "number, standardized",
        "category, one-hot: the 3 values",
        "date, in years, standardized",
        "text: tf-idf of 9 words, reduced to 9 topics",
        "number, standardized on a log scale",
        "category, one-hot: the 3 values",
        "left out: an identifier",
        "left out: empty",
    ]


def test_a_wide_table_of_counts_stays_sparse():
    x = planted(f=60, k=5)[0]
    matrix = encode(pd.DataFrame(x * np.arange(1, 61)), True).matrix
    np.testing.assert_array_equal(matrix.toarray(), x)


def test_idle_columns_of_any_kind_do_not_take_over():
    rng, classes = np.random.default_rng(0), np.arange(400) % 4

    def words(count, first=0):
        return " ".join(f"w{first + word}" for word in rng.integers(20, size=count))

    idle = pd.DataFrame({"sex": rng.choice([*"fm"], 400), "year": rng.integers(2020, 2023, 400)})
    grid = {"a": 6e4 * (classes // 2) + rng.normal(0, 1e4, 400), "b": rng.normal(6 * (classes % 2))}
    assert accuracy(idle.assign(**grid, remark=[words(6) for _ in classes]), classes) > 0.95
    abstracts = [f"{words(5, 20 * (c + 1))} {words(5)}" for c in classes]
    assert accuracy(idle.assign(abstract=abstracts, size=rng.random(400)), classes) > 0.95
    assert accuracy(idle, classes, block_model(400)[1]) > 0.95


def test_weak_answers_count_together_but_a_restated_column_does_not():
    rng, classes = np.random.default_rng(0), np.arange(600) % 3
    answers = (3 + 0.8 * rng.normal(size=(3, 15))[classes] + rng.normal(size=(600, 15))).round()
    survey = pd.DataFrame(answers.clip(1, 5)).assign(age=rng.integers(18, 80, 600))
    country = rng.integers(3, size=600)
    survey = survey.assign(
        country=np.array([*"abc"])[country], currency=np.array([*"xyy"])[country]
    )
    assert accuracy(survey, classes) > 0.85


def test_a_few_new_rows_are_read_by_the_conventions_of_the_fitted_ones():
    frame = pd.DataFrame(
        {
            "price": ["1.200", "3,5", "2.400", "7,25"],
            "size": ["899.413", "1.250.000", "45.000", "7"],
            "day": ["03/02/2020", "25/03/2020", "14/07/2020", "01/01/2020"],
            "plan": ["10", "basic", "10", "basic"],
        }
    )
    numbers, plans = encode(frame, True).encoding.readable(frame[:1].astype({"plan": float}))
    np.testing.assert_allclose(numbers.values, [[1200, 899413, 2020.09]], 1e-5)
    assert plans.values.toarray().tolist() == [[1, 0]]


def test_vectors_are_numbers():
    frame = pd.DataFrame({"e": list(np.arange(6.0).reshape(3, 2) ** 2)})
    assert encode(frame, False).matrix.tolist() == [[0, 1], [4, 9], [16, 25]]


def test_new_rows_are_encoded_as_the_fitted_ones():
    encoding, matrix = encode(TABLE, True)
    some = TABLE.iloc[:2, :0:-1].rename(columns=str.upper).assign(other=1)
    np.testing.assert_allclose(encoding.apply(some), matrix[:2], atol=1e-6)
    with pytest.warns(UserWarning, match="90 cells hold values that the model has not seen"):
        assert np.isfinite(encoding.apply(TABLE.assign(city="Rome", bio="unheard words"))).all()
    with pytest.raises(ValueError, match="lacks columns that the model needs: income"):
        encoding.apply(TABLE.drop(columns="income"))


def test_numbers_with_one_unit_are_numbers_and_a_cell_in_another_is_none():
    lengths = np.random.default_rng(0).normal(40, 5, 60).round(1)
    plain = encode(pd.DataFrame({"bill": lengths}), True)
    typed = encode(pd.DataFrame({"bill": [f"{v} mm".replace(".", ",") for v in lengths]}), True)
    np.testing.assert_array_equal(typed.matrix, plain.matrix)
    with pytest.warns(UserWarning, match="empty cells"), pytest.warns(UserWarning, match="4 cm"):
        typed.encoding.apply(pd.DataFrame({"bill": [*(f"{v} mm" for v in range(30)), "4 cm"]}))
    mixed = encode(pd.DataFrame({"pack": ["5 kg", "300 g", "2 kg"] * 20}), True)
    assert mixed.encoding.notes["pack"].startswith("category")
