import bz2
import gzip
import io
import lzma
import re
import zipfile

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import notatrandom as nar

CLEAN = """\
name,age,income,member
Zoë,34,1234.5,true
None,,52000.25,false
Cy,51,,true
Di,28,810.75,
"""
EXPECTED = pd.DataFrame(
    {
        "name": ["Zoë", "None", "Cy", "Di"],
        "age": pd.array([34, None, 51, 28], "Int64"),
        "income": [1234.5, 52000.25, np.nan, 810.75],
        "member": pd.array([True, False, True, None], "boolean"),
    }
)
MARKED = CLEAN.replace(",,", ",?,").replace(",\n", ",?\n")
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def zipped(**members):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return packed.getvalue()


SPELLINGS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "double colons": CLEAN.replace(",", "::"),
    "spaces": " " + MARKED.replace(",", "  \t ").replace("\n", " \n "),
    "space after the separator": CLEAN.replace(",", ", "),
    "decimal commas": GERMAN,
    "decimal commas and spaces": MARKED.replace(",", " ").replace(".", ","),
    "thousands points": GERMAN.replace("1234", "1.234").replace("52000", "52.000"),
    "thousands spaces": GERMAN.replace("1234", "1\u00a0234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "exponent": CLEAN.replace("1234.5", "1.2345E+03"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16 unmarked": CLEAN.encode("utf-16-be"),
    "UTF-32": CLEAN.encode("utf-32"),
    "Ctrl-Z and padding": CLEAN.replace("Cy", "Cy\0\0\0") + "\x1a",
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "title": "Members, as of May\n\n" + CLEAN,
    "title with no blank line": "All members\n" + CLEAN,
    "padded titles": "Members,,,\nExported,2024,,\n,,,\n" + CLEAN,
    "keys and values above": '"Source","Register",\n\n"Updated","2024-06-28",\n\n'
    + CLEAN.replace("\n", ",\n"),
    "comments": "# Source: the register\n# Rows: 4\n" + CLEAN,
    "Excel's hint": "sep=;\n" + GERMAN,
    "fence": f"```csv\n{CLEAN}```\n",
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n  \n"),
    "separator at line ends": CLEAN.replace("\n", ",\n"),
    "separator at the header's end": CLEAN.replace("\n", ",\n", 1),
    "rows of separators": CLEAN + ",,,\n,,,\n",
    "quotes": '"' + CLEAN.rstrip().replace(",", '","').replace("\n", '"\n"') + '"\n',
    "question marks": MARKED,
    "NA": MARKED.replace("?", "NA"),
    "spreadsheet errors": MARKED.replace("?", "#DIV/0!"),
    "dots for numbers": CLEAN.replace(",,", ",.,"),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zip": zipped(table=CLEAN),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_clean_table(file_of, spelling):
    assert_frame_equal(nar.read_table(file_of(SPELLINGS[spelling])), EXPECTED)


@pytest.mark.parametrize(
    ("text", "names", "n_rows"),
    [
        (CLEAN.partition("\n")[2], [0, 1, 2, 3], 4),
        ("y,n\nn,n\ny,?\n", [0, 1], 3),
        ("vote,party\ny,red\nn,red\n", ["vote", "party"], 2),
        ("0,1,2\n0.5,1.5,2.5\n0.1,,0.3\n", ["0", "1", "2"], 2),
        ("0,1,2\n1,1,0\n2,0,1\n", [0, 1, 2], 3),
        ("1,2,3,4,5,6\n6,5,4,3,2,1\n", [0, 1, 2, 3, 4, 5], 2),
        ("land,2019,2020\nPeru,1.5,2.5\nChad,3,4\n", ["land", "2019", "2020"], 2),
        (
            "a,b,2000,2001,2002,2003\nx,y,5,9000,7,8\n",
            ["a", "b", "2000", "2001", "2002", "2003"],
            1,
        ),
        ("id,1/22/20,1/23/20\nx,1,2\ny,3,4\n", ["id", "1/22/20", "1/23/20"], 2),
        ("Weights,,\nYear:,2024,\n\nsite,kg,n\nx,1,2\ny,3,4\n", ["site", "kg", "n"], 2),
        (",a,a\n0,1,2\n1,3,4\n", ["column_0", "a", "a_2"], 2),
        ("a,,\n1,2,3\n4,5,6\n", ["a", "column_1", "column_2"], 2),
        ("city\nNew York\nLos Angeles\nRome\n", ["city"], 3),
        ("Report,,\n,,\n1,2,3\n4,5,6\n", [0, 1, 2], 2),
        (",,\n1,2,3\n4,5,6\n", [0, 1, 2], 3),
        ("1,,\n2,3,4\n5,6,7\n", [0, 1, 2], 3),
        ("ana,,\nbob,red,4\ncy,blue,7\n", [0, 1, 2], 3),
        ("a,b\n1,2\n,\n3,4\n,\n", ["a", "b"], 4),
    ],
)
def test_the_header_is_found_and_no_row_is_lost(file_of, text, names, n_rows):
    table = nar.read_table(file_of(text))
    assert (list(table.columns), len(table)) == (names, n_rows)


def test_codes_and_large_integers_stay_exact(file_of):
    text = (
        "id,big,huge,padded\n007,9007199254740993,1,000\n7,,18446744073709551616,000\n8,1,2,020\n"
    )
    table = nar.read_table(file_of(text))
    assert table["id"].tolist() == ["007", "7", "8"]
    assert table["big"][0] == 9007199254740993
    assert table["huge"][1] == "18446744073709551616"
    assert table["padded"].tolist() == [0, 0, 20]


def test_marks_for_gaps_can_be_replaced(file_of):
    path = file_of("land,x,y\nNA,-99.0,-99\nZA,1.5,2\n,2.5,3\n")
    table = nar.read_table(path, missing=-99)
    assert table["land"][0] == "NA"
    assert table.isna().to_numpy().tolist() == [[0, 1, 1], [0, 0, 0], [1, 0, 0]]


AMBIGUOUS = [
    ("a;b\n1,234;5\n2,500;6\n", r"line 2: '1,234'.*decimal=','", {"decimal": ","}, 1.234),
    ("a;b\n1.234;5\n2.500;6\n", r"line 2: '1.234'.*decimal=", {"decimal": ","}, 1234),
    ("a,b\n1,2\n\n3,4,5\n6,7\n", r"line 4, has 3 .*skip_lines=\[4\]", {"skip_lines": [4]}, 1),
    ("a,b\n1,2\n3\n6,7\n", r"line 3, has 1 field ", {"skip_lines": [3]}, 1),
    ('a,b\n1,"x\ny"\n3,4,5\n', r"line 4, has 3 fields", {"skip_lines": [4]}, 1),
    ("a,b\n1,2,3\n4,5,6\n", r"line 2, has 3 fields", {"skip_lines": [1]}, 1),
    ('a,b\n1,x\n2,"y\n3,z\n', r"line 3: a quoted field", {"skip_lines": [3]}, 1),
    ("a,b\nkg,cm\n1,2\n3,4\n5,6\n7,8\n", r"lines 1 and 2 both", {"skip_lines": [2]}, 1),
    ("x,10,25\n1,2,3\n2,5,6\n", r"line 1, could be .*header=False", {"header": True}, 1),
    ("x,1999,2000\n1,745,2666\ny,3737,80\n", r"line 1, could be", {"header": False}, "x"),
    ("a\n1,5\n2,5\n", r"line 2, has 2 fields", {"separator": ";"}, 1.5),
    (b"a,b\n\x81,1\n", r"line 2.*encoding=", {"encoding": "cp850"}, "ü"),
]


@pytest.mark.parametrize(("content", "message", "hint", "first_cell"), AMBIGUOUS)
def test_an_unclear_file_is_refused_and_the_remedy_works(
    file_of, content, message, hint, first_cell
):
    path = file_of(content)
    with pytest.raises(ValueError, match=message):
        nar.read_table(path)
    assert nar.read_table(path, **hint).iloc[0, 0] == first_cell


@pytest.mark.parametrize(
    ("words", "encoding"),
    [
        *(
            (word, "cp1252")
            for word in ("Zoë", "España", "naïve", "µg/L", "Città", "ÉTÉ", "Tromsø")
        ),
        ("Москва", "cp1251"),
        ("Łódź Kraków", "cp1250"),
        ("Αθήνα", "cp1253"),
        ("東京 大阪", "cp932"),
        ("東京 大阪 名古屋", "euc-jp"),
    ],
)
def test_a_code_page_is_found_from_words_far_down(file_of, words, encoding):
    path = file_of(("a,b\n" + "x,1\n" * 20_000 + f"{words},1\n").encode(encoding))
    assert nar.read_table(path)["a"].iloc[-1] == words


@pytest.mark.parametrize("cell", ["Київ".encode("cp1251"), "Zoë,1\nJosé,1\n".encode() + b"\xe9"])
def test_text_whose_encoding_is_in_doubt_is_refused(file_of, cell):
    with pytest.raises(ValueError, match="encoding="):
        nar.read_table(file_of(b"a,b\n%b,1\n" % cell))


def test_two_stray_quotes_do_not_swallow_the_rows_between_them(file_of):
    places = ["site"] * 9
    places[2], places[6] = '"Long Meadow', '12 deg 15"'
    text = "id,place,x\n" + "".join(f"{n},{place},1.5\n" for n, place in enumerate(places))
    assert nar.read_table(file_of(text.replace(",", "\t")))["place"].tolist() == places
    with pytest.raises(ValueError, match=r"line 4: a quote opens .*quoting=False"):
        nar.read_table(file_of(text))
    assert nar.read_table(file_of(text), quoting=False)["place"].tolist() == places
    assert len(nar.read_table(file_of(text), quoting=True)) == 5


def test_a_second_row_of_headings_above_tick_boxes_is_no_respondent(file_of):
    rows = "".join(f"{n},{20 + n},{'Bus' * (n % 2)}\n" for n in range(8))
    with pytest.raises(ValueError, match=r"skip_lines=\[2\]"):
        nar.read_table(file_of("id,age,way\n,Open-Ended Response,Bus\n" + rows))


def test_a_surplus_field_is_found_far_down_the_file(file_of):
    with pytest.raises(ValueError, match="line 5002, has 3 fields"):
        nar.read_table(file_of("a,b\n" + "1,2\n" * 5000 + "1,2,\n"))


def test_a_word_among_numbers_is_asked_about(file_of):
    path = file_of("a,b\n1,1\n2,2\nabout 3,3\n4,4\n5,5\n")
    with pytest.raises(ValueError, match="line 4: 'about 3' is not a number"):
        nar.read_table(path)
    assert nar.read_table(path, text_columns=["a"])["a"][0] == "1"
    assert nar.read_table(path, missing="about 3")["a"].sum() == 12


def test_words_that_differ_in_case_spacing_or_form_are_one_level(file_of):
    cells = [
        "yes",
        "YES",
        " YES",
        "caf\u00e9 noir",
        "Caf\u00e9  noir",
        "cafe\u0301 noir",
        "Aa",
        "aa",
        "s",
        "S",
    ]
    path = file_of("a,b\n" + "".join(f"1,{cell}\n" for cell in cells))
    assert nar.read_table(path)["b"].unique().tolist() == ["YES", "caf\u00e9 noir", *cells[-4:]]
    assert nar.read_table(path, merge_spellings=False)["b"].nunique() == 9


def test_a_long_cell_far_down_a_column_of_short_ones(file_of):
    table = nar.read_table(file_of("a,b\n" + "1,x\n" * 500 + "123456789,Zoëëëëë\n"))
    assert table.iloc[-1].tolist() == [123456789, "Zoëëëëë"]


ROWS = "".join(f"r{n},{n},{n % 3 + 1}\n" for n in range(12))


@pytest.mark.parametrize(
    ("above", "below", "lines"),
    [
        ("", "Mean,5.5,2\n", [14]),
        ("", "North Total,15,12\nGrand Total,30,24\n", [14, 15]),
        ("", "a Estimated from its length.,,\n", [14]),
        ("", ",66,24\n", [14]),
        ("World,66,24\n", "", [2]),
        ("", "Source: the register,,\n", [14]),
        ("", ",,\nLast updated in May,,\n", [14, 15]),
    ],
)
def test_totals_and_notes_are_asked_about(file_of, above, below, lines):
    path = file_of(f"who,x,y\n{above}{ROWS}{below}")
    with pytest.raises(ValueError, match=re.escape(f"skip_lines={lines}")):
        nar.read_table(path)
    assert nar.read_table(path, skip_lines=lines)["x"].tolist() == [*range(12)]
    assert len(nar.read_table(path, text_columns=["who"])) == 12 + len(lines)


def test_a_last_row_with_only_a_name_is_data(file_of):
    assert len(nar.read_table(file_of(f"who,x,y\n{ROWS}New Zealand,,\n"))) == 13


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        (f"who,x,y\n{ROWS}" * 2, [14]),
        (f"who,x,y\n--,-,---\n{ROWS}", [2]),
        (f'who,x,y\nName,Age?,Pets?\n"{{id:1}}","{{id:2}}","{{id:3}}"\n{ROWS}', [2, 3]),
        ("day,Q1\nStart,Why?\n" + "2024-01-31 10:00,so\n" * 12, [2]),
    ],
    ids=["joined", "rule", "three rows", "above dates"],
)
def test_further_headings_are_no_data(file_of, text, lines):
    with pytest.raises(ValueError, match=re.escape(f"skip_lines={lines}")):
        nar.read_table(file_of(text))
    assert len(nar.read_table(file_of(text), skip_lines=lines)) % 12 == 0


def test_the_row_names_of_r_are_a_column(file_of):
    table = nar.read_table(file_of('"kg" "sex"\n"1" 70 "F"\n"2" NA "M"\n"3" 81 "M"\n'))
    assert table.iloc[2].to_dict() == {"column_0": 3, "kg": 81, "sex": "M"}


def test_one_message_names_the_words_in_every_column(file_of):
    path = file_of("a,b\n" + "".join(f"{n}.5,{n}.25\n" for n in range(20)) + "Filtered,ND\n1,2\n")
    words = {"a": ["Filtered"], "b": ["ND"]}
    with pytest.raises(ValueError, match=re.escape(f"missing_in={words}")):
        nar.read_table(path)
    assert nar.read_table(path, missing_in=words).isna().sum().tolist() == [1, 1]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["R$ 5", "R$ 7.5"], [5, 7.5]),
        (["\u20b9120", "80"], [120, 80]),
        (["39.1 mm", "40 mm"], [39.1, 40]),
        (["12", "12 b"], ["12", "12 b"]),
        (["1 day", "2 days"], ["1 day", "2 days"]),
        (["36", "36.0", "C"], ["36", "36.0", "C"]),
        (["NA", "EMEA"], ["NA", "EMEA"]),
        (["NA", "ZA", "", "DE"], ["NA", "ZA", "DE"]),
        (["NA", "NY", "CA"], ["NY", "CA"]),
        (["2024/01/31 6:05:30 PM GMT+1"], ["2024/01/31 6:05:30 PM GMT+1"]),
    ],
)
def test_the_known_values_of_a_column(file_of, cells, values):
    path = file_of("n,x\n" + "".join(f"1,{cell}\n" for cell in cells))
    assert nar.read_table(path, dates=True)["x"].dropna().tolist() == values


def test_a_point_is_not_decimal_beside_amounts_with_both_marks(file_of):
    table = nar.read_table(file_of("a\tb\n3.750\t4.687,5\n3.800\t4.750,25\n"))
    assert table.iloc[0].tolist() == [3750, 4687.5]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows"),
        ("a,b\n", "no rows"),
        (gzip.compress(CLEAN.encode())[:-9], "cut short"),
        (zipped(a=CLEAN, b=CLEAN), "archive of 2 files"),
        (zipped(**{"[Content_Types].xml": "<"}), "could not be read as a workbook"),
        (b"PAR1\x15\x04", "could not be read as Parquet"),
        (b"\xd0\xcf\x11\xe0\xa1", "Excel"),
        (bytes(range(256)), "not text"),
        ('[{"a": 1}]', "JSON"),
    ],
    ids=range(9),
)
def test_what_is_no_table_is_named(file_of, content, message):
    with pytest.raises(ValueError, match=message):
        nar.read_table(file_of(content))


@pytest.mark.parametrize(
    "setting",
    [
        {"header": 0},
        {"dates": None},
        {"day_first": "yes"},
        {"missing_in": [9]},
        {"gap_kinds": 1},
        {"skip_lines": 2},
        {"decimal": ";"},
        {"encoding": "rot13"},
        {"separator": ""},
    ],
)
def test_a_wrong_setting_is_named(file_of, setting):
    with pytest.raises(ValueError, match=f"{next(iter(setting))} must"):
        nar.read_table(file_of(CLEAN), **setting)


def test_only_local_files_are_read(tmp_path):
    with pytest.raises(ValueError, match="only local files"):
        nar.read_table((tmp_path / "table.csv").as_uri())
    with pytest.raises(IsADirectoryError):
        nar.read_table(tmp_path)


ARFF = r"""% A comment
@RELATION pets
@attribute 'body mass' REAL
@attribute size {small, 'very, very large', NA}
@attribute note string
@data
1.5, 'very, very large', "it's"  % trailing
?,NA,'a\'b'
{2 007}
"""


def test_arff_keeps_its_declared_levels(file_of):
    table = nar.read_table(file_of(ARFF, "pets.arff"))
    np.testing.assert_equal(table["body mass"].to_numpy(), [1.5, np.nan, 0])
    assert table["size"].tolist() == ["very, very large", "NA", "small"]
    assert table["size"].cat.categories.tolist() == ["small", "very, very large", "NA"]
    assert table["note"].tolist() == ["it's", "a'b", "007"]
    with pytest.raises(ValueError, match="line 10"):
        nar.read_table(file_of(ARFF + "1,small,a,b\n"))


def test_a_workbook_is_read_below_its_title(tmp_path):
    path = tmp_path / "book.xlsx"
    dated = EXPECTED.assign(day=pd.to_datetime(["2024-01-31", None, "2024-02-01", "2024-03-01"]))
    with pd.ExcelWriter(path) as book:
        dated.to_excel(book, sheet_name="people", index=False, startrow=2, startcol=1)
        book.sheets["people"]["A1"] = "All members"
        pd.DataFrame({"x": ["=1+1", "b"], "n": 1}).to_excel(book, sheet_name="other", index=False)
    with pytest.raises(ValueError, match=r"'other'.*sheet="):
        nar.read_table(path)
    table = nar.read_table(path, sheet="people")
    assert_frame_equal(table, dated.astype({"day": "datetime64[us]"}))
    assert nar.read_table(path, sheet=1)["x"].tolist() == ["=1+1", "b"]
    with pytest.raises(ValueError, match="'people', 'other'"):
        nar.read_table(path, sheet="pets")


def test_a_heading_that_is_merged_downwards_names_its_column(tmp_path):
    rows = pd.DataFrame([["id", "Before", None], [None, "kg", "cm"], *[[1, 70.5, 180]] * 3])
    with pd.ExcelWriter(tmp_path / "b.xlsx", engine="openpyxl") as book:
        rows.to_excel(book, index=False, header=False)
        book.sheets["Sheet1"].merge_cells("A1:A2")
    assert list(nar.read_table(tmp_path / "b.xlsx", skip_lines=[1])) == ["id", "kg", "cm"]


def test_a_formula_gives_its_saved_result(tmp_path, file_of):
    pd.DataFrame({"x": [1, "=1+1"], "y": ["a", "b"]}).to_excel(tmp_path / "b.xlsx", index=False)
    with zipfile.ZipFile(tmp_path / "b.xlsx") as book:
        parts = {n: re.sub(rb"<v ?/>|<v></v>", b"<v>2</v>", book.read(n)) for n in book.namelist()}
    assert nar.read_table(file_of(zipped(**parts)))["x"].tolist() == [1, 2]


def test_parquet_integers_with_gaps_stay_exact(tmp_path):
    import polars as pl

    pl.DataFrame({"n": [2**53 + 1, None], "b": [None, True]}).write_parquet(tmp_path / "t.parquet")
    for path in (tmp_path / "t.parquet", tmp_path):
        table = nar.read_table(path)
        assert table["n"][0] == 2**53 + 1
        assert table["b"].dtype == "boolean"


def test_a_mark_for_a_gap_is_found_in_single_precision(tmp_path):
    pd.DataFrame({"x": np.float32([-99.9, 1, -90])}).to_parquet(tmp_path / "t.parquet")
    table = nar.read_table(tmp_path / "t.parquet", missing=["NA", -99.9, 1e300])
    assert table["x"].isna().tolist() == [True, False, False]


def test_parquet_takes_the_arguments_about_values(tmp_path):
    path = tmp_path / "t.parquet"
    columns = {"n": [1, -99, 3], "x": [-99.0, 1, 2], "w": ["a", "A", "a"], "zip": [1, 2, 3]}
    pd.DataFrame(columns).to_parquet(path)
    table = nar.read_table(path, missing="-99", text_columns=["zip"], merge_spellings=True)
    assert table.isna().sum().tolist() == [1, 1, 0, 0]
    assert table["n"].dtype == "Int64"
    assert (table["w"].tolist(), table["zip"].tolist()) == (["a"] * 3, ["1", "2", "3"])


@pytest.mark.parametrize(
    ("name", "shape", "n_missing"),
    [
        ("bands.data", (540, 40), 999),
        ("colic.arff", (368, 23), 1927),
        ("crx.data", (690, 16), 67),
        ("horse-colic.data", (300, 28), 1605),
        ("house-votes-84.data", (435, 17), 392),
    ],
)
def test_the_uci_tables(data_folder, name, shape, n_missing):
    table = nar.read_table(data_folder / "uci" / name)
    assert (table.shape, table.isna().sum().sum()) == (shape, n_missing)


def test_a_sparse_first_row_is_no_title_when_there_is_no_header(tmp_path):
    path = tmp_path / "staff.csv"
    path.write_text("ann,,\nbob,Rome,cook\ncy,Oslo,vet\ndi,Bern,nurse\n")
    assert nar.read_table(path, header=False)[0].tolist() == ["ann", "bob", "cy", "di"]
