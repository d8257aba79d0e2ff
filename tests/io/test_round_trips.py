"""A seeded table, written in any format, dialect and encoding, is read back or refused by cause."""

import csv
import datetime
import gzip
import io
import json
import warnings

import numpy as np
import pandas as pd
import pyreadstat
import pytest
import xlwt

import notatrandom as nar
from notatrandom.io._writing import write_tables

WORDS = ["red", "New York", "Zoë", "a,b", "a;b", 'the "best"', "5'11", "None", "x|y", "#1"]
FORMULAS = ["=1+1", "@SUM(1)", "-ve", "+1 555", "'=quoted", "-", "plain", "two\nlines"]


def seeded_table(seed, words=WORDS, n_rows=12):
    rng = np.random.default_rng(seed)
    columns = {
        "count": pd.array(rng.integers(-5000, 5000, n_rows), "Int64"),
        "amount": rng.normal(0, 10.0 ** rng.integers(-1, 6), n_rows).round(rng.integers(1, 6)),
        "exact": rng.normal(size=n_rows),
        "word": rng.choice(words, n_rows),
        "code": [f"0{n}" for n in rng.integers(1, 999, n_rows)],
        "day": pd.Timestamp("2020-01-13") + pd.to_timedelta(rng.integers(400, size=n_rows), "D"),
    }
    table = pd.DataFrame(columns)[rng.permutation(list(columns))]
    gaps = rng.random(table.shape) < 0.2
    gaps[:2], gaps[:, 0] = False, False
    return table.mask(gaps)


def cells(table):
    return [list(table), *table.astype(object).where(table.notna(), None).to_numpy().tolist()]


def delimited(table, rng):
    """The bytes of a random dialect, and the arguments that describe it."""
    separator = rng.choice([",", ";", "\t", "|", " "])
    decimal, gap = rng.choice([".", ","]), rng.choice(["NA", "?", ""][: 3 - (separator == " ")])
    day_first = bool(rng.integers(2))
    day = rng.choice(["%Y-%m-%d", "%d %b %Y", "%d/%m/%Y" if day_first else "%m/%d/%Y"])

    def spell(value):
        if isinstance(value, float):
            return repr(value).replace(".", decimal)
        return value.strftime(day) if isinstance(value, datetime.date) else value

    text = io.StringIO()
    end = rng.choice(["\n", "\r\n", "\r"])
    text.write(rng.choice(["", f"Results of the survey{end}{end}"]) if separator != " " else "")
    must_quote = table["word"].str.contains("\n").any()
    quoting = rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL][: 2 - must_quote])
    writer = csv.writer(text, delimiter=separator, lineterminator=end, quoting=int(quoting))
    writer.writerows([gap if v is None else spell(v) for v in row] for row in cells(table))
    encoding = rng.choice(["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"])
    content = text.getvalue().encode(encoding)
    described = {"decimal": str(decimal), "day_first": day_first, "encoding": str(encoding)}
    return gzip.compress(content) if rng.integers(2) else content, described


@pytest.mark.parametrize("seed", range(30))
def test_any_dialect_and_encoding(file_of, seed):
    table = seeded_table(seed)
    content, described = delimited(table, np.random.default_rng(seed))
    path = file_of(content)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            same, said = cells(nar.read_table(path, dates=True)) == cells(table), ""
        except ValueError as error:
            same, said = False, str(error)
    said += " ".join(str(warning.message) for warning in caught)
    assert same or "decimal=" in said or "day_first=" in said
    assert cells(nar.read_table(path, dates=True, **described)) == cells(table)


@pytest.mark.parametrize("seed", range(8))
def test_a_large_file_is_cast_in_batches(file_of, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    table = seeded_table(seed, WORDS + ["two\nlines"] * (seed % 4 == 0), n_rows=300)
    content, described = delimited(table, rng)
    monkeypatch.setattr("notatrandom.io._numbers._CELLS_AT_ONCE", 700)
    read = nar.read_table(file_of(content), dates=True, **described)
    assert cells(read) == cells(table)
    assert read["count"].dtype.kind == "i"


LATE_CELLS = [
    "007",
    "+44",
    "0x1F",
    "NAN",
    "008.45",
    "1.234",
    "2.5",
    "word",
    "True",
    "-",
    str(2**53 + 1),
    str(2**64),
]


@pytest.mark.parametrize("late", [*LATE_CELLS, '"a"b', "1;2", "1\n2", "1;2;3\n", "4", '"7\n"'])
@pytest.mark.parametrize(("usual", "beside"), [("3", "x"), ("3,5", "5"), ("", "5"), ("", "x")])
def test_the_quick_cast_agrees_with_the_full_rules(file_of, monkeypatch, usual, beside, late):
    path = file_of("a;b;c\n" + f"1;{usual};{beside}\n" * 201 + f"1;{late};{beside}\n1;;5")

    def outcome():
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                table = nar.read_table(path)
            except ValueError as error:
                return str(error)
        return cells(table), table.dtypes.tolist(), len(caught)

    monkeypatch.setattr("notatrandom.io._bytes._MAPPED_SIZE", 0)
    quick = outcome()
    monkeypatch.setattr("notatrandom.io._numbers.plain_numbers", lambda *_: ({}, set()))
    assert outcome() == quick


@pytest.mark.parametrize("end", ["", "\r\n", "\r\n\r\n", "\r\n,\r\n,\r\n"])
def test_a_large_file_of_numbers_is_exact_and_can_be_changed(file_of, end):
    values = np.random.default_rng(0).normal(size=15_000)
    table = pd.DataFrame({"n": range(len(values)), "x": np.where(values > 1, np.nan, values)})
    text = table.to_csv(index=False, lineterminator="\r\n").rstrip()
    read = nar.read_table(file_of(f"Our data\r\n\r\n{text}{end}"))
    pd.testing.assert_frame_equal(read, table, check_exact=True)
    read.loc[0, "x"] = 7
    assert read["x"][0] == 7


@pytest.mark.parametrize(
    ("late", "cell"),
    [
        ('"a,b",1', "a,b"),
        ('"a ""b""",1', 'a "b"'),
        ('a"b,1', 'a"b'),
        ('"a\r\nb",1', "a\nb"),
        *((late, None) for late in ('"a,b"', '"a"b,1', 'a"b,c",1', '"a,1')),
    ],
)
def test_quotes_far_down_a_file(file_of, late, cell):
    path = file_of('n,"a",b\n' + '1,"x, y",2.5\n' * 201 + f'2,{late}\n3,"z",4\n')
    if cell:
        assert nar.read_table(path)["a"].tolist()[-2:] == [cell, "z"]
    else:
        with pytest.raises(ValueError, match="line 203"):
            nar.read_table(path)


def write_xls(table, path):
    book = xlwt.Workbook()
    sheet, as_date = book.add_sheet("data"), xlwt.easyxf(num_format_str="YYYY-MM-DD")
    for i, row in enumerate(cells(table)):
        for j, value in enumerate(row):
            sheet.write(i, j, value, *[as_date] * isinstance(value, datetime.date))
    book.save(path)


def write_json_lines(table, path):
    names, *rows = cells(table)
    records = (json.dumps(dict(zip(names, row, strict=True)), default=str) for row in rows)
    path.write_text("\n".join(records))


def write_arff(table, path):
    kinds = {"word": "string", "code": "string", "day": "date 'yyyy-MM-dd HH:mm:ss'"}
    lines = ["@relation r", *(f"@attribute {n} {kinds.get(n, 'real')}" for n in table), "@data"]
    for row in cells(table)[1:]:
        lines.append(",".join("?" if value is None else repr(str(value)) for value in row))
    path.write_text("\n".join(lines), "utf-8")


def through_readstat(write):
    return lambda table, path: write(table.astype({"count": float}), path)


def through_us(table, path):
    write_tables({path: table})


WRITERS = {
    "t.xls": write_xls,
    "t.ods": lambda table, path: table.to_excel(path, index=False, engine="odf"),
    "t.feather": pd.DataFrame.to_feather,
    "t.jsonl": write_json_lines,
    "t.arff": write_arff,
    "t.sav": through_readstat(pyreadstat.write_sav),
    "t.dta": through_readstat(pyreadstat.write_dta),
    "t.xpt": through_readstat(pyreadstat.write_xport),
    **dict.fromkeys(["t.csv", "t.tsv.gz", "t.xlsx", "t.parquet"], through_us),
}


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", WRITERS)
def test_any_format(tmp_path, name, seed):
    ours = WRITERS[name] is through_us
    table = seeded_table(seed, WORDS + FORMULAS * ours)
    table = table.round({"exact": 12}) if name == "t.ods" else table  # as its writer does
    WRITERS[name](table, tmp_path / name)
    path = (tmp_path / name).rename(tmp_path / "unnamed")
    assert cells(nar.read_table(path, dates=True)) == cells(table)


@pytest.mark.parametrize("quote", ["", '"'])
def test_words_that_give_way_to_numbers_keep_their_spelling(file_of, quote):
    rows = f"1,{quote}none{quote}\n" * 300 + f"{10**15},1.50\n" * 400_000
    assert set(nar.read_table(file_of("a,b\n" + rows))["b"]) == {"none", "1.50"}


@pytest.mark.parametrize("late", ["2.5", "NA", "", " 7 ", "unknown", "1,2", '"1,234.5"'])
def test_measurements_that_are_converted_early_come_out_the_same(file_of, monkeypatch, late):
    rows = "".join(f'{n}.25,"2,4",{n}\n' for n in range(700))
    path = file_of(f"x,choices,n\n{rows}{late},3,\n")

    def outcome():
        try:
            table = nar.read_table(path)
        except ValueError as error:
            return str(error)
        table.loc[0, "x"] = 7
        return cells(table), table.dtypes.tolist()

    from_text = outcome()
    monkeypatch.setattr("notatrandom.io._delimited._LONG_COLUMN", 0)
    assert outcome() == from_text
