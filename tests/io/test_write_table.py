import datetime
import errno
import gzip

import openpyxl
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from notatrandom.io import read_table
from notatrandom.io._table import read_table_file
from notatrandom.io._writing import write_tables

TEXT = """\
id;price;big; note
007;1,10;9007199254740993;None
008;NA;;=1+1
009;2,50;3;"a;b"
"""


def filled(source):
    return source.frame.fillna({"price": 1.75, "big": 5})


def test_known_cells_keep_their_spelling(file_of, tmp_path):
    source = read_table_file(file_of(TEXT))
    write_tables({tmp_path / "out.csv.gz": filled(source)}, like=source)
    written = gzip.decompress((tmp_path / "out.csv.gz").read_bytes()).decode()
    assert written == TEXT.replace("NA;;", "1,75;5;")


def test_a_file_without_a_header_gains_none(file_of, tmp_path):
    source = read_table_file(file_of("1 2.50 ?\n3 ? ?\n", "in.data"))
    write_tables({tmp_path / "out.data": source.frame.fillna({1: 0.5})}, like=source)
    assert (tmp_path / "out.data").read_text() == "1 2.50 NA\n3 0.5 NA\n"


@pytest.mark.parametrize("name", ["out.tsv", "out.CSV", "out.xlsx", "out.parquet", "out.csv.xz"])
def test_every_format_reads_back_the_same(file_of, tmp_path, name):
    source = read_table_file(file_of(TEXT))
    frame = filled(source).assign(third=[1 / 3, 0.1 + 0.2, 1e-300])
    write_tables({tmp_path / name: frame}, like=source)
    assert_frame_equal(read_table(tmp_path / name), frame, check_dtype=False, check_exact=True)


def test_a_workbook_gets_no_formulas_and_keeps_its_cell_types(tmp_path):
    cells = ["=1+1", "12", 12, datetime.datetime(2024, 1, 31), True]
    write_tables({tmp_path / "in.xlsx": pd.DataFrame([cells], columns=["=A1", *"bcde"])})
    source = read_table_file(tmp_path / "in.xlsx")
    write_tables({tmp_path / "out.xlsx": source.frame}, like=source)
    header, row = openpyxl.load_workbook(tmp_path / "out.xlsx").active.rows
    assert [cell.value for cell in row] == cells
    assert header[0].data_type == row[0].data_type == "s"


def test_a_failure_leaves_the_old_file_whole(file_of, tmp_path):
    path = file_of("old", "out.xlsx")
    with pytest.raises(ValueError, match="control character"):
        write_tables({path: pd.DataFrame({"a": ["bell\a"]})})
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_a_format_that_cannot_be_written_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"End the name in \.csv"):
        write_tables({tmp_path / "out.arff": pd.DataFrame({"a": [1]})})


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx", "out.parquet"])
def test_the_index_of_a_parquet_file_is_not_lost(tmp_path, name):
    pd.DataFrame({"x": [1.5, 2.5]}, pd.Index(["a", "b"], name="who")).to_parquet(tmp_path / "in")
    source = read_table_file(tmp_path / "in")
    write_tables({tmp_path / name: source.frame}, like=source)
    assert read_table(tmp_path / name).reset_index()["who"].tolist() == ["a", "b"]


def test_rows_stay_in_step_across_blocks(file_of, tmp_path, monkeypatch):
    monkeypatch.setattr("notatrandom.io._writing._CELLS_AT_ONCE", 1)
    text = "a,b\n" + "".join(f"{n}.50,{n if n % 7 else '?'}\n" for n in range(2500))
    source = read_table_file(file_of(text))
    write_tables({tmp_path / "out.csv": source.frame.fillna(0)}, like=source)
    assert (tmp_path / "out.csv").read_text() == text.replace("?", "0")


def test_the_same_table_gives_the_same_packed_bytes(tmp_path):
    paths = [tmp_path / "a.csv.gz", tmp_path / "b.csv.gz"]
    write_tables(dict.fromkeys(paths, pd.DataFrame({"a": [1]})))
    assert paths[0].read_bytes() == paths[1].read_bytes()


def test_a_filled_level_is_spelled_like_the_known_ones(file_of, tmp_path):
    source = read_table_file(file_of("a,b\n1,-ve\n2,'=x\n3,\n4,\n"))
    frame = source.frame.assign(b=["-ve", "=x"] * 2)
    write_tables({tmp_path / "out.csv": frame}, like=source)
    assert (tmp_path / "out.csv").read_text() == "a,b\n1,-ve\n2,'=x\n3,-ve\n4,'=x\n"


def test_a_workbooks_cells_are_written_as_text_with_one_spelling(tmp_path):
    columns = {"note": ["=1+1", "-5"], "x": [1.234, "2,5"]}
    write_tables({tmp_path / "in.xlsx": pd.DataFrame(columns)})
    source = read_table_file(tmp_path / "in.xlsx", text_columns=["note"])
    write_tables({tmp_path / "out.csv": source.frame}, like=source)
    assert (tmp_path / "out.csv").read_text() == "note,x\n'=1+1,1.234\n-5,2.5\n"


def test_a_date_before_excels_calendar_survives_a_workbook(tmp_path):
    born = pd.to_datetime(["1850-06-01", "1899-12-31", "1980-01-01"])
    write_tables({tmp_path / "t.xlsx": pd.DataFrame({"born": born, "n": 1})})
    assert read_table(tmp_path / "t.xlsx", dates=True)["born"].tolist() == born.tolist()


def test_a_filled_amount_has_the_sign_of_the_known_ones(file_of, tmp_path):
    source = read_table_file(file_of("a;b\n1;2,50 €\n2;\n"))
    write_tables({tmp_path / "out.csv": source.frame.fillna(1.5)}, like=source)
    assert (tmp_path / "out.csv").read_text("utf-8") == "a;b\n1;2,50 €\n2;1,5 €\n"


def test_a_failed_write_names_its_file_and_leaves_the_old_one(file_of, monkeypatch):
    def fail(_):
        raise OSError(errno.ENOSPC, "No space left")

    path = file_of("old")
    monkeypatch.setattr("os.fsync", fail)
    with pytest.raises(OSError, match=r"Cannot write .*table\.csv: No space.*unchanged"):
        write_tables({path: pd.DataFrame({"a": [1]})})
    assert (path.read_text(), list(path.parent.iterdir())) == ("old", [path])
