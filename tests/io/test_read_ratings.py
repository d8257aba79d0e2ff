import numpy as np
import pandas as pd
import pytest

import notatrandom as nar
from notatrandom.io._ratings import read_clicks, read_exposures
from notatrandom.ratings._errors import NoRatingsError

TRIPLES = [(1, 10, 5), (1, 20, 3), (2, 10, 1), (3, 30, 4)]


def triples(ratings):
    return list(ratings.to_frame().itertuples(index=False, name=None))


def lines(template, header=""):
    return header + "".join(template.format(u=u, i=i, r=r) + "\n" for u, i, r in TRIPLES)


LAYOUTS = {
    "named": lines("{u},{i},{r}", "user,item,rating\n"),
    "MovieLens": lines("{u},{i},{r}.0,964982703", "userId,movieId,rating,timestamp\n"),
    "double colons": lines("{u}::{i}::{r}::978300760"),
    "tabs": lines("{u}\t{i}\t{r}"),
    "spaces": lines("{u} {i}  {r}"),
    "another order": lines("{r};x;{i};{u}", "Stars;Title;Product ID;customer_id\n"),
    "the only other id": lines("{u},{i},{r}", "user,parkId,Your Rating\n"),
    "an average beside": lines("{u},{i},{r},4.1", "user,book,rating,avg_rating\n"),
    "two of one name": lines("Ann,{u},{i},{r}", "reviewer_name,reviewer_email,sku,rating\n"),
    "pandas index": lines("{i}{u},{u},{i},{r}", ",user,book,stars\n"),
    "saved as floats": lines("{u:.18e} {i:.18e} {r:.18e}"),
    "decimal commas": lines("{u};{i};{r},0"),
    "title and blank rows": lines("{u},{i},{r}\n,,\n", "My ratings\n\nuser,item,rating\n"),
    "labelled matrix": "user,10,20,30\n1,5,3,\n2,1,,\n3,,,4\n",
    "matrix with an empty row": "user,10,20,30\n1,5,3,\n,,,\n2,1,,\n3,,,4\n",
    "pivot": ",10,20,30\n1,5,3,\n2,1,,\n3,,,4\n",
    "matrix with zeros": "user,10,20,30\n1,5,3,0\n2,1,0,0\n3,0,0,4\n",
    "matrix with 99": "user,10,20,30\n1,5,3,99\n2,1,99,99\n3,99,99,4\n",
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_ratings(file_of, layout):
    assert triples(nar.read_ratings(file_of(LAYOUTS[layout]))) == TRIPLES


@pytest.mark.parametrize("suffix", ["xlsx", "parquet"])
def test_binary_formats_long_and_wide(tmp_path, suffix):
    frame = pd.DataFrame(TRIPLES, columns=["user", "item", "rating"])
    wide = frame.pivot(index="user", columns="item", values="rating").rename(columns=str)
    for table in (frame.iloc[[3, 0, 2, 1]], wide):
        path = tmp_path / f"ratings.{suffix}"
        table.to_excel(path) if suffix == "xlsx" else table.to_parquet(path)
        assert triples(nar.read_ratings(path)) == TRIPLES


@pytest.mark.parametrize("header", ["", "user,item,rating\n"])
def test_ids_are_kept_exactly(file_of, header):
    ids = ["Zoë", "007", "7", "NA", "9007199254740993", "1", "2", "3", "4"]
    text = header + "".join(f"{name},{2**53 + n},{n % 3}\n" for n, name in enumerate(ids))
    ratings = nar.read_ratings(file_of(text))
    assert ratings.users.tolist() == sorted(ids)
    assert ratings.items.tolist() == [2**53 + n for n in range(9)]
    assert ratings.scale.tolist() == [0, 1, 2]


def test_like_carries_over_the_scale_and_the_type_of_ids(file_of):
    train = nar.read_ratings(file_of("007,1,1\n12,1,5\n12,2,2\n"))
    asked = nar.read_ratings(file_of("12,3,2\n"), like=train)
    assert triples(asked) == [("12", 3, 2)]
    assert asked.scale.tolist() == [1, 2, 3, 4, 5]


def test_words_need_their_scale(file_of):
    path = file_of("user,item,rating\nana,hat,good\nana,cap,None\nbob,hat,bad\n")
    with pytest.raises(ValueError, match=r"'good' in line 2 .*scale="):
        nar.read_ratings(path)
    ratings = nar.read_ratings(path, scale=["None", "bad", "good"])
    assert ratings.to_frame()["rating"].tolist() == ["None", "good", "bad"]


@pytest.mark.parametrize(
    ("text", "message", "hint", "count"),
    [
        ("ana,hat,2\n\nana,hat,5\n", "line 1 and 5 in line 3", {"duplicates": "last"}, 1),
        ("a,b,c,d\n1,x,y,2\n1,z,y,3\n", "user=", {"user": "a", "item": 1, "rating": "D"}, 2),
        ("1 2 3 4\n4 3 2 1\n", "layout='matrix'", {"layout": "matrix"}, 8),
        ("a,b,c\n1,2,3\n2,3,4\n", "layout='matrix'", {"user": 0, "item": 1, "rating": 2}, 2),
        (",a,b,c\n0,1,2,3\n1,1,3,4\n", "layout='matrix'", {"layout": "matrix"}, 6),
        ("ana,hat,good\nbob,cap,bad\n", "header=False", {"scale": ["bad", "good"]}, 2),
        ("1 2 0 2 2\n1 1 2 0 1\n", "0 could mean unrated", {"unrated": 0}, 8),
        ("1 2 0 2 2\n1 1 2 0 1\n", "unrated='NA'", {"unrated": "NA"}, 10),
        ("1 2 0 2 2\n1 1 2 0 1\n", "0 could mean unrated", {"scale": [1, 2]}, 8),
        ("user,a,b,c\n1,2,3,4\n1,3,2,5\n", "line 3: the user id", {"item": "a", "rating": "c"}, 2),
        ("user,a,b,c\nx,2,3,4\ny,oops,2,5\nz,1,1,1\n", "'oops' in line 3", {"unrated": "oops"}, 8),
        ("1,1,2\n1,2,inf\n", "line 2 is infinite", {"skip_lines": [2]}, 1),
        ("1,1,2\n,2,3\n", "user id in line 2 is missing", {"skip_lines": [2]}, 1),
        ("user,item,r\na,x,2\nb,x,3\nTotal,,5\n", "line 4, .* totals", {"skip_lines": [4]}, 2),
        ("user,x,y,z\na,1,2,3\nb,2,,1\nSum,3,2,4\n", "line 4, .* totals", {"skip_lines": [4]}, 5),
        ("movie,al,bo,cy\nUp,1,2,3\nHeat,2,,1\n", "Transpose", {"user": "movie"}, 5),
        ("user,x,y,z,All\na,1,2,3,2\nb,3,,1,2\n", "'All'", {"skip_columns": ["All"]}, 5),
        (
            "user,item,rating\n" + "".join(f"{n},{n % 3},4.{n % 3}\n" for n in range(30)),
            "like an average",
            {"rating": "rating"},
            30,
        ),
        (
            "".join(f"{n or 'NULL'},1,{1 + n % 5}\n" for n in range(30)),
            "user id in line 1 is missing",
            {"skip_lines": [1]},
            29,
        ),
        ("1,1,0.013\n1,2,7.9\n1,3,3.14159\n", "bins=5", {"bins": 5}, 3),
    ],
)
def test_an_unclear_file_is_refused_and_the_remedy_works(file_of, text, message, hint, count):
    path = file_of(text)
    with pytest.raises(ValueError, match=message):
        nar.read_ratings(path)
    assert len(nar.read_ratings(path, **hint)) == count


def test_a_missing_rating_is_counted(file_of):
    with pytest.warns(nar.DataWarning, match="2 of the 4"):
        assert len(nar.read_ratings(file_of("1,1,NA\n1,2,3\n2,1,-1\n2,2,4\n"), unrated=-1)) == 2


def test_a_matrix_keeps_its_whole_population(file_of):
    ratings = nar.read_ratings(file_of("0 0 2 0 0\n0 0 0 0 0\n5 0 0 1 0\n"))
    assert (ratings.n_users, ratings.n_items) == (3, 5)
    assert triples(ratings) == [(0, 2, 2), (2, 0, 5), (2, 3, 1)]


def test_items_named_by_letters_are_not_taken_for_roles(file_of):
    ratings = nar.read_ratings(file_of("user,a,i,r,u\nana,1,2,3,4\nbob,2,,1,5\n"))
    assert (len(ratings), ratings.items.tolist()) == (7, ["a", "i", "r", "u"])


def test_zero_is_a_rating_in_a_matrix_with_empty_cells(file_of):
    assert len(nar.read_ratings(file_of("0,0,2,0,\n0,1,,0,0\n"))) == 8


def test_a_count_of_bins_for_a_second_file_is_refused(file_of):
    train = nar.read_ratings(file_of("1,1,0.013\n1,2,7.9\n1,3,3.14159\n"), bins=2)
    with pytest.raises(ValueError, match="same edges"):
        nar.read_ratings(file_of("2,1,0.5\n2,2,0.75\n"), bins=2, like=train)


def test_a_leading_count_is_no_item_and_bins_hold_their_lower_edge(file_of):
    values = np.random.default_rng(0).uniform(-10, 10, (6, 14)).round(2)
    values[0, :3], values[1, :2] = (-10, 2, 10), 99
    rated = values != 99
    text = pd.DataFrame(values, index=rated.sum(axis=1)).to_csv(header=False)
    ratings = nar.read_ratings(file_of(text), bins=[-10, -6, -2, 2, 6, 10])
    expected = np.minimum((values[rated] + 10) // 4 + 1, 5)
    assert ratings.n_items == 14
    assert ratings.to_frame()["rating"].tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("name", "options", "shape"),
    [
        ("coat/train.ascii", {}, (6960, 290, 300)),
        ("movielens/ratings.csv", {}, (100_836, 610, 9724)),
        ("jester/jester-data-1.csv.gz", {"bins": 5}, (1_810_455, 24_983, 100)),
    ],
)
def test_published_ratings(data_folder, name, options, shape):
    ratings = nar.read_ratings(data_folder / name, **options)
    assert (len(ratings), ratings.n_users, ratings.n_items) == shape


def stars(code):
    return "".join(f"{n},{n % 7},{code if n % 10 == 9 else 1 + n % 5}\n" for n in range(60))


@pytest.mark.parametrize("code", [99, -1, -999])
@pytest.mark.parametrize("settings", [{}, {"scale": range(1, 6)}, {"bins": 2}])
def test_a_code_among_long_ratings_is_named(file_of, code, settings):
    path = file_of(stars(code))
    with pytest.raises(ValueError, match=f"{code} in line 10 .* unrated={code}"):
        nar.read_ratings(path, **settings)
    with pytest.warns(nar.DataWarning, match="6 of the 60"):
        assert len(nar.read_ratings(path, unrated=code, **settings)) == 54


def test_a_code_is_a_rating_if_the_user_says_so(file_of):
    assert nar.read_ratings(file_of(stars(99)), unrated="NA").scale[-1] == 99


@pytest.mark.parametrize(
    "counts", [{-1: 20, 0: 10, 1: 10, 2: 10, 3: 10}, {0: 60, 1: 2, 2: 9, 3: 20}]
)
def test_minus_one_or_a_heap_of_zeros_below_the_ratings_is_asked_about(file_of, counts):
    ratings, code = np.repeat(list(counts), list(counts.values())), min(counts)
    path = file_of("".join(f"{n},1,{rating}\n" for n, rating in enumerate(ratings)))
    with pytest.raises(ValueError, match=f"unrated={code}"):
        nar.read_ratings(path)
    assert nar.read_ratings(path, unrated="NA").scale[0] == code


@pytest.mark.parametrize("codes", [[-1], [98, 99]])
def test_codes_in_a_matrix_with_empty_cells_are_named(file_of, codes):
    rows = "".join(f"p{n},{1 + n % 5},,{codes[n % len(codes)]},{1 + n % 3}\n" for n in range(20))
    path = file_of("user,a,b,c,d\n" + rows)
    with pytest.raises(ValueError, match=f"unrated=.*{codes[-1]}"):
        nar.read_ratings(path)
    assert len(nar.read_ratings(path, unrated=codes)) == 40


@pytest.mark.parametrize("settings", [{}, {"scale": range(1, 6)}])
@pytest.mark.parametrize(("title", "cell"), [("Age", "2{}"), ("Born", "19{}0"), ("Town", "t{}")])
def test_a_column_about_the_users_is_no_item(file_of, title, cell, settings):
    rows = "".join(f"p{n},{cell.format(n)},{1 + n % 5},,{1 + n % 3}\n" for n in range(10))
    path = file_of(f"Name,{title},Alien,Up,Heat\n" + rows)
    with pytest.raises(ValueError, match=f"'{title}'.*skip_columns="):
        nar.read_ratings(path, layout="matrix", **settings)
    assert nar.read_ratings(path, skip_columns=[title]).items.tolist() == ["Alien", "Heat", "Up"]


@pytest.mark.parametrize(("low", "high"), [(1, 5), (1, 2), (2, 10)])
def test_items_that_all_like_are_no_columns_about_the_users(file_of, low, high):
    rows = "".join(f"p{n},{low},{low},{high},{high},{high if n else ''}\n" for n in range(6))
    assert nar.read_ratings(file_of("user,a,b,c,d,e\n" + rows)).n_items == 5


def test_a_column_named_like_a_trait_is_asked_about(file_of):
    path = file_of("user,sex,a,b,c\nana,1,5,4,\nbob,2,,3,1\n")
    with pytest.raises(ValueError, match=r"skip_columns=\['sex'\]"):
        nar.read_ratings(path)
    assert nar.read_ratings(path, items=["sex", "a", "b", "c"]).n_items == 4


@pytest.mark.parametrize(
    ("header", "times"),
    [
        ("userId,movieId,rating,timestamp\n", (1700000000, 1500000000)),
        ("", (1700000000, 1500000000)),
        ("user,item,rating,Review Date\n", ("2024-01-02", "2023-12-31")),
        ("user,item,rating,date\n", ("02/01/2024", "31/12/2023")),
    ],
)
def test_the_last_rating_is_the_newest(file_of, header, times):
    path = file_of(header + "1,10,5,{}\n1,10,2,{}\n".format(*times))
    with pytest.raises(ValueError, match="twice"):
        nar.read_ratings(path)
    assert triples(nar.read_ratings(path, duplicates="last")) == [(1, 10, 5)]
    assert triples(nar.read_ratings(path, time=3)) == [(1, 10, 5)]
    assert triples(nar.read_ratings(path, duplicates="last", time=False)) == [(1, 10, 2)]


def test_a_time_that_cannot_be_read_matters_only_where_it_is_needed(file_of):
    path = file_of("user,item,rating,date\n1,10,5,02/01/2024\n1,20,2,01/02/2024\n")
    with pytest.warns(nar.DataWarning, match="times are not used.*day_first"):
        assert len(nar.read_ratings(path)) == 2
    with pytest.raises(ValueError, match=r"day_first=.*order of the lines"):
        nar.read_ratings(path, duplicates="last")
    with pytest.raises(ValueError, match="day_first="):
        nar.read_ratings(path, time="date")


@pytest.mark.parametrize(
    "text",
    [
        "007,10\nNA,20\n",
        "007\t10\t1700000000\nNA\t20\t1700000001\n",
        "item,timestamp,user\n10,1,007\n20,2,NA\n",
    ],
)
def test_clicks_are_pointed_to_their_model_and_keep_their_ids(file_of, text):
    with pytest.raises(NoRatingsError, match="ResponseModel"):
        nar.read_ratings(file_of(text))
    clicks = read_clicks(file_of(text))
    assert clicks[["user", "item"]].to_numpy().tolist() == [["007", 10], ["NA", 20]]


@pytest.mark.parametrize("late", ["007", "+7", "NA", "7.5"])
def test_an_id_far_down_a_large_file_is_kept_exactly(file_of, late):
    text = "".join(f"{n},1,{n % 5}.5\n" for n in range(250)) + f"{late},1,2.5\n"
    assert {late, "7"} <= set(nar.read_ratings(file_of(text)).users)


def test_times_that_parquet_has_as_dates(tmp_path):
    times = pd.to_datetime(["2024-01-02 00:30+01:00", "2024-01-01 12:00+01:00"])
    rows = {"user": [1, 1], "item": [2, 2], "rating": [5, 3], "timestamp": times}
    pd.DataFrame(rows).to_parquet(tmp_path / "r")
    kept = nar.read_ratings(tmp_path / "r", duplicates="last").to_frame(time=True)
    assert kept.iloc[0].tolist() == [1, 2, 5, pd.Timestamp("2024-01-01 23:30")]


@pytest.mark.parametrize("word", ["unknown", ".a"])
def test_a_word_that_fills_most_of_a_matrix_is_named(file_of, word):
    path = file_of("user,a,b,c\nx,*,*,1\ny,*,2,*\nz,*,*,4\n".replace("*", word))
    with pytest.raises(ValueError, match=f"'{word}' in line 2 .*unrated="):
        nar.read_ratings(path)
    assert len(nar.read_ratings(path, unrated=word)) == 3


USER, ITEM = np.divmod(np.arange(400), 40)
STARS = 1 + (USER + ITEM) % 5


@pytest.mark.parametrize(
    ("columns", "message", "settings"),
    [
        (
            {"Member": USER, "Film": ITEM, "Rating": ITEM % 5, "Your Rating": STARS},
            r"the rating.*\['Rating', 'Your Rating'\].*rating=",
            {"rating": "Your Rating"},
        ),
        (
            {"Member": USER, "Film": ITEM, "Rating": ITEM % 5, "Mine": STARS},
            r"the rating.*\['Rating', 'Mine'\]",
            {"rating": "Mine"},
        ),
        (
            {"Member": USER, "Const": ITEM, "Title": [f"F{k % 34}" for k in ITEM], "Rating": STARS},
            r"the item.*\['Const', 'Title'\].*item=",
            {"item": "Const"},
        ),
        (
            {
                "user": USER,
                "listing": ITEM,
                "title": [f"Nice {n}" for n in range(400)],
                "stars": STARS,
            },
            r"the item.*\['listing', 'title'\]",
            {"item": "listing"},
        ),
        (
            {"user": USER, "item": ITEM, "rating": USER % 5, "given": STARS},
            r"the rating.*\['rating', 'given'\]",
            {"rating": "given"},
        ),
        (
            {"user": USER, "item": ITEM, "rate": 5 * STARS, "qty": STARS},
            r"the rating.*\['rate', 'qty'\]",
            {"rating": "qty"},
        ),
        ({"Title": ITEM, "Year": USER, "Rating": STARS}, r"the user.*user=", {"user": "Year"}),
        (
            {"customer_id": USER, "product_id": ITEM, "quantity": STARS},
            r"the rating.*'quantity'.*ResponseModel",
            {"rating": "quantity"},
        ),
    ],
)
def test_a_role_is_certain_or_asked_for(file_of, columns, message, settings):
    path = file_of(pd.DataFrame(columns).to_csv(index=False))
    with pytest.raises(ValueError, match=message):
        nar.read_ratings(path)
    assert triples(nar.read_ratings(path, **settings)) == list(zip(USER, ITEM, STARS, strict=True))


def test_a_log_keeps_its_times_and_what_marks_a_row_as_no_click(file_of):
    log = read_clicks(file_of("user,item,Clicked,date\n1,2,false,2024-01-31\n"), as_log=True)
    assert log.iloc[0].tolist() == [1, 2, pd.Timestamp("2024-01-31"), 0]


def test_exposures_are_pairs_or_counts(file_of):
    assert read_exposures(file_of("sku,customer\n007,1\n")).iloc[0].tolist() == [1, "007"]
    assert read_exposures(file_of("item,count\n7,120\n8,3\n")).to_dict() == {7: 120, 8: 3}
    with pytest.raises(ValueError, match="pairs or counts"):
        read_exposures(file_of("7,120\n8,3\n"))
