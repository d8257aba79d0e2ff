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


pieces = ["1", "07", "2.5", "a", "user", ",", ";", " ", "\t", "\n", "\n", '"', "::", "?", "#", "\r"]


@settings(quick, max_examples=300)
@given(st.lists(st.sampled_from(pieces), max_size=30).map("".join).map(str.encode) | st.binary())
def test_any_file_is_read_or_refused_by_name(path, content):
    path.write_bytes(content)
    for read, kind in ((nar.read_table, pd.DataFrame), (nar.read_ratings, nar.Ratings)):
        try:
            result = read(path)
        except ValueError as error:
            result = str(error)
        assert isinstance(result, kind) or str(path) in result
