"""The readers on generated files."""

import csv
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import notatrandom as nar
from notatrandom.io._table import read_table_file
from notatrandom.io._writing import write_tables

quick = settings(max_examples=80, derandomize=True, deadline=None, database=None)
pytestmark = pytest.mark.filterwarnings("ignore::notatrandom.DataWarning")

separators = st.sampled_from([",", ";", "\t", "|"])
line_ends = st.sampled_from(["\n", "\r\n"])
encodings = st.sampled_from(["utf-8", "utf-8-sig", "utf-16"])
awkward = st.text("ab07ë語 ,;:|\t\n\"'#=.-\\", min_size=1, max_size=9)
words = awkward.map(lambda text: f"x{text}x")
ids = awkward.map(str.strip).filter(bool)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("files") / "table.csv"


def delimited(rows, separator=",", line_end="\n"):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=line_end).writerows(rows)
    return text.getvalue()


@quick
@given(
    st.lists(
        st.tuples(
            st.integers(-(2**63), 2**63 - 1),
            st.none() | words,
            st.none() | st.floats(allow_nan=False, allow_infinity=False),
        ),
        max_size=6,
    ),
    separators,
    line_ends,
    encodings,
)
def test_any_table_is_read_exactly(path, rows, separator, line_end, encoding):
    rows = [*rows, (1, "word", 0.5)]
    path.write_bytes(delimited([("n", "s", "x"), *rows], separator, line_end).encode(encoding))
    table = nar.read_table(path)
    assert list(table.columns) == ["n", "s", "x"]
    assert table.astype(object).where(table.notna(), None).to_numpy().tolist() == list(
        map(list, rows)
    )


@quick
@given(st.lists(st.tuples(words, awkward), min_size=1, max_size=6), separators)
@example([('x"x', "0\n \n")], ",")
def test_writing_changes_no_known_cell(path, rows, separator):
    path.write_bytes(delimited([("a", "b"), *rows], separator).encode())
    source = read_table_file(path, separator=separator, header=True, decimal=".")
    write_tables({path.with_suffix(".tsv"): source.frame}, like=source)
    with path.with_suffix(".tsv").open(encoding="utf-8", newline="") as file:
        written = np.array(list(csv.reader(file, delimiter="\t"))[1:], dtype=object)
    known = source.frame.notna().to_numpy()
    assert written[known].tolist() == np.array(rows, dtype=object)[known].tolist()


@quick
@given(st.integers(2, 5), st.integers(3, 8), st.data(), separators)
def test_a_surplus_field_is_always_named(path, width, n_rows, data, separator):
    rows = [list("abcde"[:width])] + [[n] * width for n in range(n_rows)]
    wrong = data.draw(st.integers(1, n_rows))
    rows[wrong].insert(data.draw(st.integers(0, width)), data.draw(st.just("") | words))
    path.write_bytes(delimited(rows, separator).encode())
    with pytest.raises(ValueError, match=f"line {wrong + 1}, has {width + 1} fields"):
        nar.read_table(path)


@quick
@given(
    st.dictionaries(st.tuples(ids, st.integers(-(2**70), 2**70)), st.integers(0, 5), max_size=8),
    separators,
    st.permutations(range(3)),
)
def test_any_ids_are_kept(path, rated, separator, order):
    rated["ana", 1] = 3
    rows = [("user", "item", "rating"), *((*pair, value) for pair, value in rated.items())]
    path.write_bytes(delimited([[row[j] for j in order] for row in rows], separator).encode())
    frame = nar.read_ratings(path).to_frame()
    assert {(user, item): value for user, item, value in frame.itertuples(False)} == rated


numerals = st.sampled_from(["7", "07", "-7", "+7", "7.5", "7.50", "NA", "nan", "?", "0x7", "1e3"])


@settings(quick, max_examples=40)
@given(st.lists(numerals | st.integers().map(str), min_size=2, max_size=6, unique=True), st.data())
def test_ids_that_look_like_numbers_or_gaps_keep_their_spelling(path, names, data):
    long = [("user", "item", "rating"), *((name, name, 1) for name in names)]
    matrix = [("user", *names), *((name, *[1] * len(names)) for name in names)]
    layout, rows = data.draw(st.sampled_from([("long", long), ("matrix", matrix)]))
    path.write_bytes(delimited(rows, data.draw(separators)).encode(data.draw(encodings)))
    ratings = nar.read_ratings(path, layout=layout)
    assert sorted(map(str, ratings.users)) == sorted(map(str, ratings.items)) == sorted(names)


def read_or_refused_by_name(path, content):
    path.write_bytes(content)
    for read, kind in ((nar.read_table, pd.DataFrame), (nar.read_ratings, nar.Ratings)):
        try:
            result = read(path)
        except ValueError as error:
            result = str(error)
        assert isinstance(result, kind) or str(path) in result


@pytest.fixture(scope="module")
def whole_files(path):
    frame = pd.DataFrame({"user": ["a", "b", "b"], "item": [1, 2, 3], "rating": [1, None, 4.5]})
    names = ["a.csv", "a.csv.gz", "a.csv.bz2", "a.csv.xz", "a.xlsx", "a.parquet"]
    write_tables({path.with_name(name): frame for name in names})
    frame.to_csv(path.with_name("a.zip"), index=False)
    arff = b"@relation r\n@attribute user {a,b}\n@attribute x real\n@data\na,1\n{1 2}\n"
    return [arff, *(path.with_name(name).read_bytes() for name in (*names, "a.zip"))]


@quick
@given(st.integers(0, 7), st.floats(0, 1), st.binary(max_size=3), st.sampled_from([0, 1, 3, 9999]))
def test_a_damaged_file_is_read_or_refused_by_name(path, whole_files, kind, where, junk, lost):
    content = whole_files[kind]
    start = int(where * len(content))
    read_or_refused_by_name(path, content[:start] + junk + content[start + lost :])


pieces = ["1", "07", "2.5", "a", "user", ",", ";", " ", "\t", "\n", "\n", '"', "::", "?", "#", "\r"]


@settings(quick, max_examples=300)
@given(st.lists(st.sampled_from(pieces), max_size=30).map("".join).map(str.encode) | st.binary())
def test_any_file_is_read_or_refused_by_name(path, content):
    read_or_refused_by_name(path, content)
