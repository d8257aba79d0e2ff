"""What is too large is refused with its cause, before the memory is taken."""

import gzip
import subprocess
import sys
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

import notatrandom as nar


@pytest.fixture
def little_memory(monkeypatch):
    monkeypatch.setattr("notatrandom._base.checks.memory_limit", lambda: 2**26)


def packed_text(path):
    path.write_bytes(gzip.compress(b"1,2,3\n" * 2**18) * 20)


def short_lines(path):
    path.write_bytes(b"1\n" * 2_000_000)


def measurements(path):
    rows = np.random.default_rng(0).random((200, 10)).round(3)
    path.write_text(pd.DataFrame(rows).to_csv(header=False, index=False) * 3000)


def packed_sheet(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as book:
        book.writestr("[Content_Types].xml", "")
        book.writestr("xl/worksheets/sheet1.xml", b"<row/>" * 3_000_000)


def stray_cell(path):
    book = openpyxl.Workbook()
    for number in range(200):
        book.active.append([number, 1])
    book.active["XFD9"] = "note"
    book.save(path)


def repeated_cells(path):
    row = '<table:table-row table:number-rows-repeated="9000"><table:table-cell '
    row += 'table:number-columns-repeated="1000" office:value-type="float" office:value="1"/>'
    with zipfile.ZipFile(path, "w") as book:
        book.writestr("mimetype", "")
        book.writestr("content.xml", row)


def constant_feather(path):
    pd.DataFrame({"a": np.zeros(3_000_000, np.int8)}).to_feather(path)


def constant_parquet(path):
    pd.DataFrame({"a": np.zeros(3_000_000, np.int8)}).to_parquet(path)


def sparse_arff(path):
    attributes = "".join(f"@attribute a{j} real\n" for j in range(1000))
    path.write_text(f"@relation r\n{attributes}@data\n" + "{1 1}\n" * 5000)


@pytest.mark.parametrize(
    "write",
    [
        packed_text,
        short_lines,
        measurements,
        packed_sheet,
        stray_cell,
        repeated_cells,
        constant_feather,
        constant_parquet,
        sparse_arff,
    ],
)
def test_a_file_that_grows_beyond_the_memory(tmp_path, little_memory, write):
    write(tmp_path / "table")
    with pytest.raises(MemoryError, match=r"Reading .*table.* would need about"):
        nar.read_table(tmp_path / "table")


@pytest.mark.parametrize("read", [nar.read_table, nar.read_ratings])
def test_memory_that_runs_out_unforeseen(file_of, monkeypatch, read):
    def run_out(*_, **__):
        raise pa.ArrowMemoryError("malloc failed")

    monkeypatch.setattr("pyarrow.csv.read_csv", run_out)
    with pytest.raises(MemoryError, match=r"ran out while .*table\.csv was read"):
        read(file_of("1,2,3\n4,5,6\n"))


@pytest.mark.parametrize(
    ("unit", "count", "message"),
    [
        ("1,", 10_000_000, "line 1, is longer than 20 MB"),
        (",", 500_000, "has 500,001 columns"),
        ("x", 131_073, "line 1: a field is longer than 131,072 characters"),
    ],
)
def test_a_line_that_is_too_long(file_of, unit, count, message):
    with pytest.raises(ValueError, match=message):
        nar.read_table(file_of(unit * count), separator=",")


MEASURE = """
import sys, tracemalloc, pyarrow, notatrandom as nar
from notatrandom.io import _bytes
estimates = []
_bytes.check_memory = lambda n_bytes, *_: estimates.append(n_bytes)
tracemalloc.start()
nar.read_table(sys.argv[1])
peak = tracemalloc.get_traced_memory()[1] + pyarrow.default_memory_pool().max_memory()
print(max(estimates) / peak)
"""


def test_the_estimate_for_delimited_text_is_near_the_allocation(tmp_path):
    (tmp_path / "t").write_text("a,b,c,d\n" + "12,0.25,north,\n7,13.5,south,4\n" * 500_000)
    ratio = float(subprocess.check_output([sys.executable, "-c", MEASURE, tmp_path / "t"]))
    assert 0.7 < ratio < 2
