"""Decimal marks, codes, sentinels and dates: each column is judged by its own cells."""

import ast
import re

import numpy as np
import pandas as pd
import pytest

import notatrandom as nar


@pytest.mark.parametrize(
    ("text", "mark", "amounts"),
    [
        ('pay,choices\n"52,000","2,4"\n"68,000",2\n', ".", [52000, 68000]),
        ("pay;choices\n52,000;2,4\n68,000;2\n", ".", [52000, 68000]),
        ("pay;chapter\n45.000;1.2\n52.500;2.1\n900;3.4\n", ",", [45000, 52500, 900]),
        ("pay\tx\ty\n1.234\t1,5\t2.5\n", ",", [1234]),
    ],
)
def test_another_column_does_not_settle_a_decimal_mark(file_of, text, mark, amounts):
    with pytest.raises(ValueError, match=r"line 2: .* thousands mark. Pass decimal="):
        nar.read_table(file_of(text))
    assert nar.read_table(file_of(text), decimal=mark)["pay"].tolist() == amounts


@pytest.mark.parametrize(("cell", "value"), [("1,234", 1.234), ("45.000", 45000)])
def test_a_file_has_one_decimal_mark(file_of, cell, value):
    assert nar.read_table(file_of(f"a;b\n{cell};1,5\n"))["a"][0] == value


def test_a_list_of_choices_beside_decimal_points_stays_text(file_of):
    table = nar.read_table(file_of('x,choices\n1.5,"2,4"\n2.5,3\n'))
    assert table.to_dict("list") == {"x": [1.5, 2.5], "choices": ["2,4", "3"]}


def test_a_chapter_number_leaves_prices_as_numbers(file_of):
    table = nar.read_table(file_of("price;chapter\n1,5;1.2\n2,25;3.4\n"))
    assert table["price"].tolist() == [1.5, 2.25]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [(["008.45", "250.00", "250.0"], None), (["001.5", "012.5", "250.0"], [1.5, 12.5, 250])],
)
def test_zeros_before_a_point_mark_codes_unless_they_pad_to_one_shape(file_of, cells, expected):
    table = nar.read_table(file_of("icd\n" + "\n".join(cells)))
    assert table["icd"].tolist() == (expected or cells)


def hint_in(message):
    """The first argument that a message offers, as keywords."""
    found = re.search(r"pass (\w+)=(\{.*?\})\.", str(message))
    return {found[1]: ast.literal_eval(found[2])}


@pytest.mark.parametrize("words", [["unknown"], ["<0.5", ">90"], [f".{c}" for c in "abcdefgh"]])
@pytest.mark.parametrize("share", [0.05, 0.9])
def test_words_among_numbers_are_named_however_common(file_of, words, share):
    cells = [words[n % len(words)] if n < 200 * share else 1 + n % 3 for n in range(200)]
    path = file_of("id,x,y\n" + "".join(f"{n},{cell},?\n" for n, cell in enumerate(cells)))
    with pytest.raises(ValueError, match=re.escape(words[-1])) as refusal:
        nar.read_table(path)
    table = nar.read_table(path, **hint_in(refusal.value))
    assert table["x"].dtype == "Int64"
    assert table.isna().sum().tolist() == [0, 200 * share, 200]


def test_levels_among_which_one_is_a_number_are_left_in_peace(file_of):
    table = nar.read_table(file_of("film,x\nAlien,1\n1917,2\nHeat,3\nUp,4\n"))
    assert table["film"][1] == "1917"


@pytest.mark.parametrize("code", [99, -1, -999])
@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_a_code_is_named_and_its_cure_spares_other_columns(tmp_path, code, suffix):
    frame = pd.DataFrame({"id": np.arange(-20, 130), "stars": np.tile([1, 2, 3, 4, code], 30)})
    path = tmp_path / f"t.{suffix}"
    getattr(frame, "to_excel" if suffix == "xlsx" else f"to_{suffix}")(path, index=False)
    with pytest.warns(nar.DataWarning, match=f"{code} in 'stars'") as caught:
        assert nar.read_table(path)["stars"][4] == code
    assert nar.read_table(path, **hint_in(caught[0].message)).isna().sum().tolist() == [0, 30]
    assert nar.read_table(path, missing_in={"stars": []})["stars"][4] == code


MOMENTS = pd.to_datetime(["2024-01-31 18:05:00", "2023-05-02 07:30:00", None]).as_unit("us")


@pytest.mark.parametrize(
    "spelling",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%m/%d/%y"),
        *("%d %b %Y", "%d-%b-%y", "%d %B %Y", "%B %d, %Y", "%d%b%Y", "%d%b%Y:%H:%M:%S"),
        *("%Y-%m-%dT%H:%M:%S", "%Y-%m-%d %H:%M", "%d.%m.%Y %H:%M", "%m/%d/%Y %I:%M %p"),
    ],
)
def test_dates_in_their_usual_spellings(file_of, spelling):
    texts = MOMENTS.strftime(spelling).fillna("-")
    path = file_of("x;day\n" + "".join(f"1;{text}\n" for text in texts))
    assert nar.read_table(path)["day"][0] == texts[0]
    expected = MOMENTS if "%M" in spelling else MOMENTS.normalize()
    for dates in (True, ["day"]):
        assert pd.DatetimeIndex(nar.read_table(path, dates=dates)["day"]).equals(expected)


def test_times_with_zones_are_moments(file_of):
    path = file_of("t,x\n2024-01-31T12:00:00+01:00,1\n2024-01-31T11:00:00Z,2\n")
    assert set(nar.read_table(path, dates=True)["t"]) == {pd.Timestamp("2024-01-31 11:00Z")}


def test_a_day_and_a_month_that_could_be_swapped(file_of):
    path = file_of("day,other\n01/01/2024,31/01/2024\n01/02/2024,01/02/2024\n")
    with pytest.raises(ValueError, match=r"line 3: '01/02/2024' in column 'day'.*day_first="):
        nar.read_table(path, dates=True)
    table = nar.read_table(path, dates=True, text_columns=["day"])
    assert table.iloc[1].tolist() == ["01/02/2024", pd.Timestamp("2024-02-01")]
    assert nar.read_table(path, dates=["day"], day_first=False)["day"][1].month == 1


@pytest.mark.parametrize("odd", ["unknown", "01/31/2024", "31/02/2024"])
def test_a_cell_that_is_no_date_like_the_others_is_named(file_of, odd):
    path = file_of(f"day,x\n30/01/2024,1\n31/01/2024,2\n{odd},3\n")
    with pytest.raises(ValueError, match=f"line 4: '{odd}'.*missing_in="):
        nar.read_table(path, dates=True)
    assert nar.read_table(path, dates=True, missing_in={"day": odd})["day"].dtype.kind == "M"


def test_numbers_and_versions_are_dates_only_on_request(file_of):
    path = file_of("day,version\n20240131,1.2.10\n20240201,1.3.11\n")
    assert nar.read_table(path, dates=True).iloc[0].tolist() == [20240131, "1.2.10"]
    assert nar.read_table(path, dates="day")["day"][0] == pd.Timestamp("2024-01-31")


def test_a_short_year_that_lands_in_the_future_is_refused(file_of):
    with pytest.raises(ValueError, match=r"'31/01/65' .* no century"):
        nar.read_table(file_of("born,x\n31/01/65,1\n"), dates=True)


@pytest.mark.parametrize("levels", [["1", "2", "3", "4+"], [*map(str, range(1, 23)), "X", "Y"]])
def test_levels_that_are_mostly_numbers_are_text(file_of, levels):
    path = file_of("x,n\n" + "".join(f"{level},1\n" for level in levels * 3))
    assert nar.read_table(path)["x"].tolist() == levels * 3


@pytest.mark.parametrize(
    ("cells", "numbers"), [(['"$1,200.50"', "-$3", "0"], [1200.5, -3, 0]), (["45%", "7 %"], None)]
)
def test_amounts_that_share_a_sign_are_numbers(file_of, cells, numbers):
    path = file_of("x,n\n" + "".join(f"{cell},1\n" for cell in cells))
    assert nar.read_table(path)["x"].tolist() == (numbers or cells)


def test_an_id_that_would_overflow_and_a_sentinel_with_a_decimal_comma(file_of):
    table = nar.read_table(file_of("id;x\n12E345;-99,9\n13E456;1,5\n"), missing="-99,9")
    assert (table["id"][0], table["x"].isna().tolist()) == ("12E345", [True, False])
