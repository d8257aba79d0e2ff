"""Formats whose cells or columns have types."""

import datetime
import json
import re
import sys
import tarfile
import zipfile
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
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
    ],
)
def test_the_extra_is_named_when_it_is_absent(file_of, monkeypatch, start, module):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=r"notatrandom\[files\]"):
        nar.read_table(file_of(start))


def test_merged_cells_are_filled_and_an_empty_row_stays(workbook):
    rows = [["site", "kg"], ["A", 1.5], [None, 2.5], [None, None], ["B", 3.5]]
    table = nar.read_table(workbook(rows, lambda book: book.active.merge_cells("A2:A3")))
    assert table["site"].fillna("").tolist() == ["A", "A", "", "B"]


def test_merged_cells_that_calamine_cannot_see_are_refused(tmp_path):
    frame = pd.DataFrame({"site": list("AAB"), "visit": [1, 2, 1], "kg": 1.5})
    frame.set_index(["site", "visit"]).to_excel(tmp_path / "t.ods", engine="odf")
    with pytest.raises(ValueError, match="merged cells"):
        nar.read_table(tmp_path / "t.ods")


def test_a_workbooks_durations(workbook):
    took = [datetime.timedelta(hours=hours) for hours in (9, 30)]
    assert nar.read_table(workbook([["km", "t"], *enumerate(took)]))["t"].tolist() == took


def test_a_formula_with_no_result_is_refused_on_its_own_sheet_only(workbook, tmp_path):
    def add_data(book):
        for row in (["a", "b"], [1, None], [2, 5]):
            (book["data"] if "data" in book else book.create_sheet("data")).append(row)

    path = workbook([["n", "sum"], [1, "=1+1"], [2, 3]], add_data)
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(tmp_path / "moved", "w") as new:
        for name in old.namelist():
            new.writestr(name, re.sub(rb"(<sheet [^>]*>)(<sheet [^>]*>)", rb"\2\1", old.read(name)))
    assert nar.read_table(tmp_path / "moved", sheet="data")["b"].isna().tolist() == [True, False]
    with pytest.raises(ValueError, match="line 2, has a formula with no saved result"):
        nar.read_table(tmp_path / "moved", sheet="Sheet")


def test_a_password_is_named(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.ods", "w") as book:
        book.writestr("mimetype", "")
        book.writestr("META-INF/manifest.xml", "<manifest:encryption-data/>")
        book.writestr("content.xml", bytes(range(256)))
    with pytest.raises(ValueError, match="has a password"):
        nar.read_table(tmp_path / "t.ods")


SPSS_DAY = (DAY - datetime.datetime(1582, 10, 14)).total_seconds()


@pytest.mark.parametrize(
    ("suffix", "shown", "number", "expected"),
    [
        ("sav", "EDATE10", SPSS_DAY, DAY),
        ("sav", "TIME8", 25.5 * 3600, datetime.timedelta(hours=25.5)),
        ("dta", "%tdnn/dd/CCYY", 21916, DAY),
        ("dta", "%tcDDmonCCYY_HH:MM", 21916 * 86_400_000, DAY),
        ("dta", "%tq", 241, datetime.datetime(2020, 4, 1)),
        ("xport", "YYMMDD10", 21916, DAY),
    ],
)
def test_times_under_any_display_format(tmp_path, suffix, shown, number, expected):
    frame = pd.DataFrame({"t": [number, np.nan, 1e17], "n": 1.0})
    getattr(pyreadstat, f"write_{suffix}")(frame, tmp_path / "t", variable_format={"t": shown})
    with pytest.raises(ValueError, match=r"'t' holds 1e\+17.*missing_in="):
        nar.read_table(tmp_path / "t")
    times = nar.read_table(tmp_path / "t", missing_in={"t": 1e17})["t"]
    assert times.tolist() == [expected, pd.NaT, pd.NaT]


def test_a_range_of_missing_dates_that_is_open_below(tmp_path):
    frame, spans = pd.DataFrame({"t": [SPSS_DAY, -99]}), {"t": [{"lo": -np.inf, "hi": 0}]}
    pyreadstat.write_sav(
        frame, tmp_path / "t", variable_format={"t": "DATE11"}, missing_ranges=spans
    )
    assert nar.read_table(tmp_path / "t")["t"].tolist() == [DAY, pd.NaT]


def test_a_code_that_is_labelled_but_not_declared_is_asked_about(tmp_path):
    frame = pd.DataFrame({"user": 1.0, "item": range(8), "rating": range(1, 9)})
    labels = {"rating": {1: "Left", 7: "Right", 8: "Don't know"}}
    pyreadstat.write_sav(frame, path := tmp_path / "t", variable_value_labels=labels)
    for read in (nar.read_table, nar.read_ratings):
        with pytest.raises(ValueError, match="Don't know"):
            read(path)
    assert nar.read_table(path, missing="Don't know")["rating"].max() == 7
    assert nar.read_table(path, missing_in={"rating": []})["rating"].max() == 8
    with pytest.warns(nar.DataWarning, match="1 of the 8"):
        assert nar.read_ratings(path, unrated="Don't know").scale[-1] == 7


def test_an_encoding_has_pythons_name_in_stata(tmp_path):
    pd.DataFrame({"town": ["Malmö"]}).to_stata(tmp_path / "t", write_index=False, version=114)
    assert nar.read_table(tmp_path / "t", encoding="latin-1")["town"][0] == "Malmö"


def test_the_one_file_in_a_tar_archive(file_of, tmp_path):
    with tarfile.open(tmp_path / "t.tgz", "w:gz") as archive:
        archive.add(file_of("a,b\n1,2\n"), "t.csv")
    assert nar.read_table(tmp_path / "t.tgz").to_dict("list") == {"a": [1], "b": [2]}


def test_a_json_document_is_no_record_and_half_an_emoji_stops_nothing(file_of):
    with pytest.raises(ValueError, match="JSON, XML or HTML document"):
        nar.read_table(file_of(pd.DataFrame({"a": [1, 2]}).to_json()))
    assert nar.read_table(file_of(json.dumps({"a": "x\ud83d"})))["a"][0] == "x\ufffd"


def test_parquets_old_timestamps_and_its_decimals(tmp_path):
    end = datetime.datetime(9999, 12, 31)
    table = pa.table({"end": [end, None], "x": [Decimal("4.50"), Decimal("-99.90")]})
    pq.write_table(table, tmp_path / "t", use_deprecated_int96_timestamps=True, store_schema=False)
    read = nar.read_table(tmp_path / "t", missing=-99.9)
    assert (read["end"][0], read["x"].isna().tolist()) == (end, [False, True])


def test_a_folder_gives_only_its_parts_and_is_refused_if_it_has_a_log(tmp_path):
    pd.DataFrame({"x": pd.array([1, None], "Int64")}).to_parquet(tmp_path / "p0.parquet")
    pd.DataFrame({"x": [1.5, 2, 3]}, [4, 5, 7]).to_parquet(tmp_path / "p1.parquet")
    (tmp_path / "README.md").write_text("What these files hold.")
    assert nar.read_table(tmp_path).dropna().to_dict("list") == {"x": [1, 1.5, 2, 3]}
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(ValueError, match="Delta Lake"):
        nar.read_table(tmp_path)
