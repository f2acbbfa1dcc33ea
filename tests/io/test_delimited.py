"""Each line of a text file is a row, a header, or counted as skipped."""

import csv
import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dcpfast.io.tables import read_table
from dcpfast.io.text.dialect import NO_SEPARATOR, Dialect

pytestmark = [pytest.mark.usefixtures("here"), pytest.mark.filterwarnings("ignore:.*skipped")]
BODY = "".join(f"n{i},{i % 7}.5,{i % 3}\n" for i in range(20))


def read(text, **dialect):
    Path("t.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_table(Path("t.csv"), Dialect(**dialect))


def rows(table):
    return np.column_stack([table.text(name) for name in table.names]).tolist()


CELLS = (
    st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0\x1f"), max_size=8)
    | st.text(""" ,;|\t\r\n"'\\#%-.01a""", max_size=8)
    | st.sampled_from(["NA", "None", "# a", "a # b", "% x", "007", "1,5", "Total", "id", "é 中"])
)
COLUMNS = {
    "id": lambda n: st.lists(CELLS.filter(str.strip), min_size=n, max_size=n, unique_by=str.strip),
    "text": lambda n: st.lists(CELLS, min_size=n, max_size=n),
    "amount": lambda n: st.lists(st.integers(-999, 999).map(str), min_size=n, max_size=n),
}


@st.composite
def tables(draw):
    n, kinds = (
        draw(st.integers(1, 25)),
        draw(st.lists(st.sampled_from(["text", "amount"]), max_size=5)),
    )
    kinds.insert(0, draw(st.sampled_from([*COLUMNS])))
    names = [f"{kind}_{letter}" for kind, letter in zip(kinds, "pqrstu", strict=False)]
    return pd.DataFrame(
        {name: draw(COLUMNS[kind](n)) for name, kind in zip(names, kinds, strict=True)}
    )


@settings(max_examples=300)
@given(
    frame=tables(),
    sep=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    ending=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    by_pandas=st.booleans(),
)
def test_what_is_written_is_read_back(
    tmp_path_factory, frame, sep, quoting, ending, encoding, by_pandas
):
    if ending == "\n" and quoting == csv.QUOTE_MINIMAL:  # Python before 3.13 would not quote it
        frame = frame.map(lambda cell: cell.replace("\r", "\n"))
    options, text = {"quoting": quoting, "lineterminator": ending}, io.StringIO()
    if by_pandas:
        frame.to_csv(text, sep=sep, index=False, **options)
    else:
        csv.writer(text, delimiter=sep, **options).writerows([frame.columns, *frame.to_numpy()])
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_bytes(text.getvalue().encode(encoding))
    table = read_table(path, Dialect())
    want = frame.map(str.strip).to_numpy().tolist()
    assert table.names == [*frame]
    assert [row for row in rows(table) if any(row)] == [row for row in want if any(row)]
    n_empty = re.search(r"(\d+) empty", table.note)
    assert len(table.frame) + int(n_empty[1] if n_empty else 0) == len(frame)


@pytest.mark.parametrize(
    ("text", "want"),
    [
        (
            'text\n"count the # of days, please"\n# 1 fan\n""\nbake\n',
            ["count the # of days, please", "# 1 fan", "", "bake"],
        ),
        ("text\na; b\nc; d\ne; f\n", ["a; b", "c; d", "e; f"]),
        ("review text\nvery good indeed\nbad\nso so\n", ["very good indeed", "bad", "so so"]),
        ('notes\n"one\rtwo"\nthree\n', ["one\rtwo", "three"]),
        ("wert\n5,21\n5,3\n6,75\n", ["5,21", "5,3", "6,75"]),
        ("Wert in kg\n5,21\n5\n6,75\n", ["5,21", "5", "6,75"]),
        ('Survey\n""\nmass\nkg\n1\n2\n3\n4\n', [*"1234"]),
        ("mass\nabout 5\n1\n2\n3\n4\n", ["about 5", *"1234"]),
        ("Search term\nred shoes\nblue hat\n", ["red shoes", "blue hat"]),
        ("note\n% x\n1,5\nso\n% x\n1,5\nno\n", ["% x", "1,5", "so", "% x", "1,5", "no"]),
        ("5,21\n5,07\n6,75\n", ["5,21", "5,07", "6,75"]),
    ],
)
def test_one_column_stays_one(text, want):
    assert rows(read(text)) == [[cell] for cell in want]


@pytest.mark.parametrize("body", [",\n:,ID\n,\n,\n,0\n0,\n0,\n", "a,b\n,\nid,id\nc,d\ne,f\ng,h\n"])
def test_a_cell_that_says_id_makes_no_header(body):
    assert read("first,second\n" + body).names == ["first", "second"]


def test_dashes_above_words_are_a_row():
    assert rows(read("first,second\n-,-\n" + "a,b\n" * 9))[0] == ["-", "-"]


def test_a_lone_decimal_comma_gives_numbers():
    table = read("wert\n5,21\n5,3\n6,75\n")
    assert table.frame["wert"].tolist() == [5.21, 5.3, 6.75]
    assert table.note.startswith("one column, decimal comma, UTF-8, header on line 1")


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("Survey, 2nd wave\n\nid,x,y\n" + BODY, "1 above the rows (1), 1 empty (2)"),
        ("Made by,Ann,today\n\nid,x,y\n" + BODY, "1 above the rows (1), 1 empty (2)"),
        ("# a, b, c\nid,x,y\n" + BODY, "1 above the rows (1)"),
        ("id,x,y\n,cm,kg\n" + BODY, "1 above the rows (2)"),
        ("id,x,y\n,-,-\n" + BODY, "1 above the rows (2)"),
        ("id,x,y\ntext,[cm],[kg]\n" + BODY, "1 above the rows (2)"),
        ("id,x,y\n" + BODY.replace("n9,", "\n,,\nn9,"), "2 empty (11, 12)"),
        ("id,x,y\n" + BODY.replace("n9,", "# checked\nn9,"), "1 comments (11)"),
        ("id,x,y\n" + BODY.replace("n9,", "id,x,y\nn9,"), "1 repeated headers (11)"),
        ("id,x,y\n" + BODY + "(20 rows)\n", "1 remarks (22)"),
        ("id,x,y\n" + BODY + ",,\nSource: our survey,,\n", "1 empty (22), 1 remarks (23)"),
        ("id,x,y\n" + BODY + "Total,67,19\n", "1 of totals (22)"),
        ("id,x,y\n" + BODY + ",67,19\n", "1 of totals (22)"),
        ("id,x,y\n" + BODY + "Average,3.35,0.95\n", "1 of totals (22)"),
        ("id,x,y\n" + BODY + "* provisional,,\nCreated by:,Ann,\n", "2 remarks (22, 23)"),
        ("Device,XR,\nRuns,20,\n,,\nid,x,y\n" + BODY, "2 above the rows (1, 2), 1 empty (3)"),
        ('id,x,y\nID,Age,Sex\n"{""ImportId"":1}",{},{}\n' + BODY, "2 above the rows (2, 3)"),
        ("id,x,y\n" + BODY.replace("n9,", "\ufeffid,x,y\nn9,"), "1 repeated headers (11)"),
    ],
)
def test_other_lines_are_counted(text, note):
    table = read(text)
    assert (table.names, rows(table)) == (["id", "x", "y"], rows(read("id,x,y\n" + BODY)))
    assert table.note.endswith(f"lines skipped: {note}")


@pytest.mark.parametrize(
    ("line", "want"),
    [
        ('a\t"5 inch\t1', ["a", '"5 inch', "1"]),
        ('a\t"she said \\"no\\"\tand left"\t1', ["a", 'she said "no"\tand left', "1"]),
        ("#a\t% b\t1", ["#a", "% b", "1"]),
        ("a\t\t", ["a", "", ""]),
    ],
)
def test_an_odd_row_takes_no_other_with_it(line, want):
    others = "".join(f'n{i}\t"x {i}"\t{i}\n' for i in range(5))
    found = rows(read(f"id\ttext\tn\n{others}{line}\n{others}"))
    assert (len(found), found[5]) == (11, want)


@pytest.mark.parametrize(
    ("first", "has_header"),
    [
        ("name,2019,2020", True),
        (",a,b", True),
        ("n99,1.5,2", False),
        ("n99,,2", False),
        ("n99,,", False),
        ("n99,unknown,2", False),
        ("n99,?,?", False),
        ("country,2020,2010", True),
    ],
)
def test_a_header_is_told_from_a_row(first, has_header):
    table = read(f"{first}\n{BODY}")
    assert (table.has_header, len(table.frame)) == (has_header, 21 - has_header)


@pytest.mark.parametrize(
    "names", [range(6), range(400, 900, 50), np.arange(9) * 1.7 + 0.5, range(4000, 3900, -4)]
)
def test_numbers_in_order_name_columns(names):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(30, len(names))), columns=names)
    assert len(read(frame.to_csv(index=False)).frame) == 30


@pytest.mark.parametrize("row", ["a,..,..", "a,<0.5,<LOD", "a,unknown,unknown"])
def test_a_first_row_of_gaps_is_no_row_of_units(row):
    assert len(read(f"id,x,y\n{row}\n{BODY}").frame) == 21


STAFF = [[f"Ann{'abcdefghijklmnopqrst'[i]}", ["Boss", "Clerk"][i % 2], "Rome"] for i in range(20)]


@pytest.mark.parametrize(
    ("top", "names", "sep", "cells"),
    [
        ("Staff list 2024\n", ["Who", "Job", "Site"], ",", STAFF),
        ("", ["Who", "Boss", "Site"], ",", STAFF),
        ("", ["#", "Who", "Job", "Site"], "\t", [[str(i), *row] for i, row in enumerate(STAFF)]),
        ("", ["Name, first", "Size, cm"], ";", [[f"{a}, {b}", "5,21"] for a, b, _ in STAFF]),
        ("", ["case", *"123"], ",", [[str(i), *"313"] for i in range(20)]),
        ("", ["id", "text"], "\t", [["a", '"No'], ["b", "x"], ["c", "y"], ["d", '27"']]),
    ],
)
def test_a_table_is_read_as_it_was_typed(top, names, sep, cells):
    table = read(top + "".join(sep.join(row) + "\n" for row in [names, *cells]))
    assert (table.names, rows(table)) == (names, cells)


@pytest.mark.parametrize("length", [128, 768])
def test_vectors_that_numpy_wraps_over_many_lines_stay_in_their_rows(length):
    vectors = np.random.default_rng(0).normal(size=(60, length))
    assert read(pd.DataFrame({"v": [*vectors]}).to_csv()).frame.shape == (60, 2)


def test_points_that_may_mark_thousands_stop_the_run():
    text = "id;sales\na;63.514\nb;777\n"
    with pytest.raises(ValueError, match="Pass --decimal"):
        read(text)
    assert read(text, decimal=",").numbers("sales").tolist() == [63514, 777]


def test_r_names_every_column_but_the_first():
    for sep in ", \t":
        table = read(("x,y\n" + BODY).replace(",", sep))
        assert (table.names, len(table.frame)) == (["index", "x", "y"], 20)


def test_single_spaces_may_mark_empty_cells():
    frame = pd.DataFrame({"a": ["x", "", "y z"] * 4, "b": ["1", "2", ""] * 4, "c": "3"})
    assert rows(read(frame.to_csv(sep=" ", index=False))) == frame.to_numpy().tolist()


def test_a_first_line_that_could_be_either_stops_the_run():
    text = "the oven was far too hot\nthey won the match at home\nadd sugar and then the flour\n"
    with pytest.raises(ValueError, match="Pass --header or --no-header"):
        read(text)
    assert [len(read(text, header=has).frame) for has in (True, False)] == [2, 3]


def test_each_guess_can_be_overruled():
    assert rows(read("wert\n5,21\n6,3\n", sep=",")) == [["5", "21"], ["6", "3"]]
    assert rows(read("5,21\n6,3\n", sep=NO_SEPARATOR)) == [["5,21"], ["6,3"]]
    assert read("a:b\n1:2\n", sep=":").names == ["a", "b"]
    assert read("a;b\n1,234;1\n", decimal=",").numbers("a") == [1.234]
    assert read("a;b\n1,234;1\n", decimal=".").numbers("a") == [1234]
    assert read("a;b\n1.234;1\n", decimal=",").numbers("a") == [1234]
    assert read("5,3\n1,2\n", header=True).names == ["5", "3"]
    assert rows(read("a,b\n1,2\n", header=False)) == [["a", "b"], ["1", "2"]]


def test_a_decimal_comma_far_down_holds_for_all_columns():
    table = read("a;b\n" + "1.200;1\n" * 3000 + "1.300;2,5\n")
    assert table.numbers("a")[0] == 1200


def test_another_encoding_is_named():
    text = "größe,ort\n1,Köln\n"
    with pytest.raises(ValueError, match=r"t\.csv .*--encoding"):
        read(text.encode("cp1252"))
    assert rows(read(text.encode("cp1252"), encoding="cp1252")) == [["1", "Köln"]]
    assert read(text.encode("utf-16")).names == ["größe", "ort"]


def test_a_file_that_is_cut_inside_quotes_is_refused():
    with pytest.raises(ValueError, match="cut off"):
        read('id,text\n1,"a, b"\n2,"c and')
