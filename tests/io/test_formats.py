"""Formats whose cells or columns have types."""

import datetime
import sys
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
from pandas.testing import assert_frame_equal

import notatrandom as nar

DAY = datetime.datetime(2020, 1, 2)


@pytest.fixture
def workbook(tmp_path):
    def write(rows, change=lambda book: None):
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        change(book)
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return write


@pytest.mark.parametrize("decimal", [None, ","])
def test_a_workbooks_numbers_are_not_read_again_as_text(workbook, decimal):
    path = workbook([["a", "b", "mixed"], [1.234, "1,5", 1.234], [2.125, "2,5", "2,5"]])
    expected = {"a": [1.234, 2.125], "b": [1.5, 2.5], "mixed": [1.234, 2.5]}
    assert nar.read_table(path, decimal=decimal).to_dict("list") == expected


@pytest.mark.parametrize("mark", ["NA", "-", "#N/A"])
def test_a_workbooks_dates_stay_dates_beside_a_gap(workbook, mark):
    days = nar.read_table(workbook([["day", "y"], [DAY, 1], [mark, 5], [DAY.date(), 2]]))["day"]
    assert days.tolist() == [DAY, pd.NaT, DAY]


def test_a_formula_that_gave_a_blank_is_a_gap(workbook, tmp_path):
    path = workbook([["x", "y"], [1, '=IF(A2>1,A2,"")'], [2, 2.5], [3, 3.5]])
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(tmp_path / "saved", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b'<c r="B2">', b'<c r="B2" t="str">'))
    assert nar.read_table(tmp_path / "saved")["y"].isna().tolist() == [True, False, False]


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_a_hidden_sheet_is_read_only_by_name(workbook, state):
    def add_data(book):
        visible = book.create_sheet("Data")
        visible.append(["p", "q"])
        visible.append([7, 8])
        book.active, book.worksheets[0].sheet_state = 1, state

    path = workbook([["code", "label"], [1, 5], [2, 6]], add_data)
    assert list(nar.read_table(path)) == ["p", "q"]
    assert list(nar.read_table(path, sheet="Sheet")) == ["code", "label"]


def test_parquet_parts_are_read_in_order_with_every_column(tmp_path):
    for n in range(12):
        part = {"x": [n]} if n < 11 else {"x": [11.5], "late": [2**53 + 1]}
        pd.DataFrame(part).to_parquet(tmp_path / f"part.{n}.parquet")
    (tmp_path / "_SUCCESS").touch()
    table = nar.read_table(tmp_path)
    assert table["x"].tolist() == [*range(11), 11.5]
    assert table["late"].tolist() == [pd.NA] * 11 + [2**53 + 1]


def test_partition_keys_keep_their_spelling(tmp_path):
    frame = pd.DataFrame({"x": [1.0, 2, 3], "year": [9, 10, 10], "zip": ["007", "a b/c", None]})
    frame.to_parquet(tmp_path / "k=1", partition_cols=["year", "zip"])
    table = nar.read_table(tmp_path / "k=1").sort_values("x")
    assert list(table) == ["x", "year", "zip"]
    assert table["year"].tolist() == [9, 10, 10]
    assert table["zip"].tolist()[:2] == ["007", "a b/c"]
    assert table["zip"].isna().sum() == 1


def test_a_column_of_lists_stops_nothing(tmp_path):
    rows = {"user": [1, 2], "item": [1, 2], "rating": [1, 2], "tags": [["a"], ["b", "c"]]}
    pd.DataFrame(rows).to_parquet(tmp_path / "r.parquet")
    assert len(nar.read_ratings(tmp_path / "r.parquet")) == 2
    assert len(nar.read_table(tmp_path / "r.parquet", missing="NA")["tags"][1]) == 2


def test_text_in_parquet_becomes_dates_if_it_is_named(tmp_path):
    pd.DataFrame({"day": ["02.01.2020", None]}, [7, 8]).to_parquet(tmp_path / "t")
    assert nar.read_table(tmp_path / "t", dates=True)["day"][7] == "02.01.2020"
    assert nar.read_table(tmp_path / "t", dates=["day"], day_first=True)["day"][7] == DAY


ARFF = "@relation r\n@attribute a numeric\n@attribute b {x,y}\n@data\n"


@pytest.mark.parametrize(
    "rows", ["1\tx\n2 y\n", "1,x,{5}\n2,y {0.5}\n", "01,x\n02,y\n", "{0 1}, {5}\n{0 2, 1 y}\n"]
)
def test_arff_rows_as_weka_takes_them(file_of, rows):
    assert nar.read_table(file_of(ARFF + rows)).to_dict("list") == {"a": [1, 2], "b": ["x", "y"]}


def test_arff_dates_and_quoted_question_marks(file_of):
    top = "@relation r\n@attribute day date \"MM/dd/yyyy'T'HH\"\n@attribute s string\n@data\n"
    table = nar.read_table(file_of(top + "01/02/2020T00,'?'\n?,?\n"), dates=True)
    assert table.iloc[0].tolist() == [DAY, "?"]
    assert table.iloc[1].isna().all()


def test_json_lines_keep_their_types(file_of):
    lines = (
        '{"zip": "12", "n": 9007199254740993, "x": 1.234}\n\n{"zip": "7", "x": "NA", "t": [1]}\n'
    )
    table = nar.read_table(file_of(lines))
    assert table.iloc[0, :3].tolist() == ["12", 2**53 + 1, 1.234]
    assert table.iloc[1].isna().tolist() == [False, True, True, False]
    with pytest.raises(ValueError, match=r"line 4, is not one JSON object.*skip_lines=\[4\]"):
        nar.read_table(file_of(lines + '{"zip": \n'))


@pytest.fixture(params=["sav", "dta"])
def survey(request, tmp_path):
    """Answers with labels, and two kinds of gap: as SPSS declares them, or as Stata does."""
    path, is_spss = tmp_path / "survey", request.param == "sav"
    refused, unsure = (98, 99) if is_spss else "ab"
    frame = pd.DataFrame({"vote": [2, 1, refused, unsure], "trust": [1, 4, 7, refused]})
    labels = {
        "vote": {1: "red", 2: "blue", 3: "green", refused: "Refused"},
        "trust": {1: "none", 7: "full", refused: "Refused"},
    }
    settings = {"variable_value_labels": labels, "column_labels": ["Party", "Trust"]}
    if is_spss:
        spans = {name: [{"lo": 98, "hi": 99}] for name in frame}
        pyreadstat.write_sav(frame, path, missing_ranges=spans, **settings)
    else:
        letters = {name: ["a", "b"] for name in frame}
        pyreadstat.write_dta(frame, path, missing_user_values=letters, **settings)
    return path, "99" if is_spss else ".b"


def test_value_labels_and_declared_gaps(survey):
    path, unlabelled = survey
    table = nar.read_table(path)
    assert table["vote"].cat.categories.tolist() == ["red", "blue", "green"]
    assert table["vote"].cat.codes.tolist() == [1, 0, -1, -1]
    assert table["trust"].dropna().tolist() == [1, 4, 7]
    assert table.attrs["column_labels"]["vote"] == "Party"
    assert table.attrs["gap_kinds"]["vote"] == {"Refused": 1, unlabelled: 1}


def test_codes_and_the_kind_of_each_gap_on_request(survey):
    path, unlabelled = survey
    table = nar.read_table(path, value_labels=False, gap_kinds=True, missing_in={"vote": "red"})
    assert list(table) == ["vote", "vote_gap", "trust", "trust_gap"]
    assert table["vote"].dropna().tolist() == [2]
    assert table["vote_gap"].tolist()[1:] == ["red", "Refused", unlabelled]


def test_labelled_ratings_are_their_codes_or_the_words_of_the_scale(tmp_path):
    frame = pd.DataFrame({"user": [1, 1, 2], "item": [1, 2, 1], "rating": [1, 2, 2]})
    labels = {"rating": {1: "bad", 2: "good"}}
    pyreadstat.write_sav(frame, tmp_path / "r.sav", variable_value_labels=labels)
    assert_frame_equal(nar.read_ratings(tmp_path / "r.sav").to_frame(), frame, check_dtype=False)
    worded = nar.read_ratings(tmp_path / "r.sav", scale=["bad", "good"])
    assert worded.to_frame()["rating"].tolist() == ["bad", "good", "good"]


@pytest.mark.parametrize("version", [114, 117, 118])
def test_stata_as_pandas_writes_it(tmp_path, version):
    frame = pd.DataFrame({"x": [1.5, np.nan], "n": [1, 2], "s": ["a", np.nan], "day": [DAY, None]})
    frame.to_stata(tmp_path / "t", write_index=False, version=version)
    assert_frame_equal(nar.read_table(tmp_path / "t"), frame, check_dtype=False)


@pytest.mark.parametrize(
    ("start", "module"),
    [
        (b"$FL2@(#)", "pyreadstat"),
        (b"\xd0\xcf\x11\xe0", "python_calamine"),
        (b"ARROW1\0\0", "pyarrow.feather"),
    ],
)
def test_the_extra_is_named_when_it_is_absent(file_of, monkeypatch, start, module):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=r"notatrandom\[files\]"):
        nar.read_table(file_of(start))
