from dataclasses import astuple

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse

import notatrandom as nar
from notatrandom._base.cells import Cells
from notatrandom.ratings._data._ratings import code_axis


def frame(rows):
    return pd.DataFrame(rows, columns=["user", "item", "rating"])


def rows_of(ratings):
    return list(ratings.to_frame().itertuples(index=False, name=None))


def with_values(values):
    return pd.DataFrame({"user": range(len(values)), "item": 0, "rating": values})


TEXT = st.text(st.characters(exclude_characters="\0", codec="utf-8"), max_size=3)
IDS = st.sampled_from(
    [st.integers(0, 5), st.integers(-(2**63), 2**63 - 1), st.integers(0, 2**70), TEXT]
)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.data(), st.sampled_from(["first", "last"]))
def test_rows_come_back_sorted_with_one_rating_for_each_pair(data, policy):
    row = st.tuples(data.draw(IDS), data.draw(IDS), st.integers(0, 4))
    rows = data.draw(st.lists(row, min_size=1, max_size=25))
    rows += [(user, item, 4 - value) for user, item, value in rows[::3]]
    expected = {(u, i): value for u, i, value in (rows if policy == "last" else rows[::-1])}
    ratings = nar.Ratings(
        pd.DataFrame(rows, columns=["user", "item", "rating"], dtype=object), duplicates=policy
    )
    assert rows_of(ratings) == sorted((*pair, value) for pair, value in expected.items())


@pytest.mark.parametrize(
    "dtype", ["int8", "uint16", "int32", "int64", "uint64", "float64", "Int64", "category"]
)
def test_any_integer_column_serves_as_ids(core, dtype):
    rng = np.random.default_rng(0)
    table = frame(rng.integers(0, 100, (3000, 3))).drop_duplicates(["user", "item"])
    assert rows_of(nar.Ratings(table.astype(dtype))) == sorted(map(tuple, table.to_numpy()))


def test_many_scattered_ids_are_numbered(core):
    ids = np.random.default_rng(0).integers(-(2**62), 2**62, 5000)
    ratings = nar.Ratings(
        pd.DataFrame({"user": np.tile(ids, 2), "item": np.repeat([1, 2], 5000), "rating": 1})
    )
    assert_array_equal(ratings.to_frame()["user"], np.repeat(np.sort(ids), 2))


def test_awkward_ids_are_kept_exactly():
    names = ["007", "7", "9007199254740993", "NA", "Zoë"]
    assert nar.Ratings(frame([(name, 2**53 + 1, 1) for name in names])).users.tolist() == names
    assert nar.Ratings(frame([(1, 2**53 + 1, 1), (1, 2**53, 2)])).items.tolist() == [
        2**53,
        2**53 + 1,
    ]


def test_conflicting_ratings_name_the_pair_and_the_policies():
    rows = [("ana", "hat", 2), ("bo", "hat", 3), ("ana", "hat", 2), ("ana", "hat", 5)]
    assert len(nar.Ratings(frame(rows[:3]))) == 2
    with pytest.raises(
        ValueError, match=r"'ana'.*'hat'.*2 in row 0 and 5 in row 3.*\"first\".*\"last\""
    ):
        nar.Ratings(frame(rows))


def test_a_pair_twice_in_a_coo_matrix_is_not_summed():
    matrix = sparse.coo_array(([2, 5, 1], ([0, 0, 1], [1, 1, 0])))
    with pytest.raises(ValueError, match="twice"):
        nar.Ratings.from_matrix(matrix)
    assert rows_of(nar.Ratings.from_matrix(matrix, duplicates="last")) == [(0, 1, 5), (1, 0, 1)]


@pytest.mark.parametrize(
    "matrix",
    [
        [[0, None, 2], [None, None, None], [np.nan, 1, pd.NA]],
        np.ma.masked_equal([[0, 9, 2], [9, 9, 9], [9, 1, 9]], 9),
        sparse.csr_array(([0, 2, 1], ([0, 0, 2], [0, 2, 1])), shape=(3, 3)),
        pd.DataFrame([[0, None, 2], [None] * 3, [None, 1, None]], dtype="Int64"),
    ],
)
def test_zero_is_a_rating_and_empty_rows_belong_to_the_population(matrix):
    ratings = nar.Ratings.from_matrix(matrix)
    assert rows_of(ratings) == [(0, 0, 0), (0, 2, 2), (2, 1, 1)]
    assert ratings.users.tolist() == [0, 1, 2]


def test_a_frame_of_users_by_items_keeps_its_labels():
    table = pd.DataFrame({"hat": [1, 2], "coat": [np.nan, 3]}, index=["bo", "ana"])
    assert rows_of(nar.Ratings.from_matrix(table)) == [
        ("ana", "coat", 3),
        ("ana", "hat", 2),
        ("bo", "hat", 1),
    ]


@pytest.mark.parametrize(
    ("values", "scale"),
    [
        ([1, 3, 4, 5], [1, 2, 3, 4, 5]),
        ([-2, 2, 1], [-2, -1, 0, 1, 2]),
        ([0.5, 5, 2, 2.5], np.arange(1, 11) / 2),
        (np.float32([0.1, 0.4, 0.2]), [0.1, 0.2, 0.3, 0.4]),
        ([0.1 + 0.2, 0.3, 0.5], [0.3, 0.5]),
        ([0, 100, 37], range(101)),
        (["1", "3"], [1, 3]),
    ],
)
def test_the_scale_is_the_coarsest_grid(values, scale):
    assert_array_equal(nar.Ratings(with_values(values)).scale, scale)


def test_words_count_from_one():
    words, given = ["bad", "fine", "good"], ["good", "bad", "good"]
    for ratings in (
        nar.Ratings(with_values(given), scale=words),
        nar.Ratings(with_values(pd.Categorical(given, words, ordered=True))),
    ):
        assert ratings.scale.tolist() == [1, 2, 3]
        assert ratings.to_frame()["rating"].tolist() == given
    model = nar.MultinomialMixture(1).fit(ratings, random_ratings=frame([(0, 1, "fine")]))
    assert model.scale_labels_.tolist() == words
    assert 1 < model.predict(0, 0)[0] < 3


def test_random_ratings_take_the_training_scale():
    random = nar.Ratings(frame([(0, 1, 1), (1, 1, 5)]))
    model = nar.MultinomialMixture(1, selection="ignore").fit(
        with_values([1, 2, 5]), random_ratings=random
    )
    assert model.profiles_[0, 1, 4] > model.profiles_[0, 1, 1]
    with pytest.raises(ValueError, match=r"rating 5 .* not on the scale \[1, 2, 3\]"):
        model.fit(with_values([1, 2, 3]), random_ratings=random)


@pytest.mark.parametrize(
    "table",
    [
        with_values([1, np.nan, 2, np.nan]),
        with_values(pd.array([1, None, 2, None], dtype="Int64")),
        with_values([1, None, 2, pd.NA]),
        pl.DataFrame({"user": range(4), "item": [0] * 4, "rating": [1, None, 2, None]}),
    ],
)
def test_a_missing_rating_is_not_rated_with_a_counted_warning(table):
    with pytest.warns(nar.DataWarning, match="2 of the 4"):
        ratings = nar.Ratings(table)
    assert (len(ratings), ratings.n_users) == (2, 4)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (with_values([1, np.inf]), {}, "row 1 is infinite"),
        (with_values(np.random.default_rng(0).random(3000)), {}, "3,000 distinct.*Bin them"),
        (with_values(["good", "bad"]), {}, "'good' in row 0.*scale="),
        (with_values([1, 7]), {"scale": [1, 2, 3]}, "7 in row 1 is not on the scale"),
        (with_values([1, 2]), {"scale": [2, 1]}, "numbers that rise"),
        (with_values([1, 2]), {"users": [0]}, "user 1 in row 1 is not in users="),
        (with_values([1, 2]), {"users": ["0", "1"]}, "Type mismatch"),
        (with_values([1, 2]), {"rating": "stars"}, "one column 'stars'"),
        (frame([(1, 1, 1), ("a", 1, 1)]), {}, "mix strings.*row 1"),
        (frame([(1, 1, 1), (None, 1, 1)]), {}, "user id in row 1 is missing"),
        (frame([(1, 1.5, 1)]), {}, "item id in row 0 is 1.5"),
        (frame([(2.0**60, 1, 1)]), {}, "exact integers"),
    ],
)
def test_bad_input_names_the_row_and_the_cure(table, options, message):
    with pytest.raises(ValueError, match=message):
        nar.Ratings(table, **options)


def test_a_matrix_in_place_of_a_frame_is_pointed_to_from_matrix():
    with pytest.raises(TypeError, match="from_matrix"):
        nar.Ratings(np.ones((3, 3)))


@pytest.mark.parametrize("options", [{"test_size": 0.25}, {"per_user": 2}])
def test_a_split_keeps_the_population_and_withholds_what_it_removes(options):
    ratings, _ = nar.simulate_ratings(100, 20, random_state=0)
    train, test = ratings.split(**options, random_state=0)
    assert sorted(rows_of(train) + rows_of(test)) == rows_of(ratings)
    assert (train.n_withheld, test.n_withheld) == (len(test), 0)
    assert test.n_users == train.n_users == 100
    if "per_user" in options:
        assert test.to_frame()["user"].value_counts().max() == 2
        assert set(train.to_frame()["user"]) == set(ratings.to_frame()["user"])
    else:
        assert len(test) == round(len(ratings) / 4)


def test_simulated_ratings_have_the_stated_selection():
    mu = np.array([0.1, 0.3, 0.8])
    chosen, random = nar.simulate_ratings(
        1000, 30, response_probabilities=mu, random_per_user=30, random_state=0
    )
    given, hidden = (np.bincount(part.to_frame()["rating"])[1:] for part in (chosen, random))
    assert given.sum() + hidden.sum() == 30_000
    assert np.abs(given / (given + hidden) - mu).max() < 0.02


def test_drawing_only_the_needed_cells_gives_the_same_law(monkeypatch):
    settings = {"response_probabilities": [0.05, 0.2, 0.7], "popularity_spread": 1.0}
    tables = []
    for share in (0, np.inf):
        monkeypatch.setattr("notatrandom.ratings._simulation._SPARSE_SHARE", share)
        parts = nar.simulate_ratings(20_000, 8, **settings, random_per_user=3, random_state=0)
        chosen, random = (part.to_frame() for part in parts)
        assert chosen.merge(random, on=["user", "item"]).empty
        n_chosen, n_asked = (np.bincount(x["user"], minlength=20_000) for x in (chosen, random))
        assert_array_equal(n_asked, np.minimum(3, 8 - n_chosen))
        slots = (3 * x["item"] + x["rating"] - 1 for x in (chosen, random))
        tables.append(np.array([np.bincount(x, minlength=24) for x in slots]))
    assert np.abs((tables[0] - tables[1]) / np.sqrt(tables[0] + tables[1] + 1)).max() < 4


def test_a_sparse_simulation_costs_its_ratings_and_not_its_cells():
    chosen, random = nar.simulate_ratings(
        200_000, 100_000, response_probabilities=[1e-6, 9e-6], random_per_user=1, random_state=0
    )
    assert len(chosen) == pytest.approx(1e5, rel=0.05)
    assert len(random) == 200_000


def test_ordered_types_of_every_kind_declare_the_scale():
    words = ["bad", "ok", "good"]
    enum = pl.Series(["good", None, "bad"], dtype=pl.Enum(words))
    with pytest.warns(nar.DataWarning, match="1 of the 3"):
        long = nar.Ratings(pl.DataFrame({"user": [0, 1, 2], "item": [0, 0, 0], "rating": enum}))
    wide = pd.DataFrame({0: pd.Categorical(["good", None, "bad"], words, ordered=True)})
    for ratings in (long, nar.Ratings.from_matrix(wide)):
        assert rows_of(ratings) == [(0, 0, "good"), (2, 0, "bad")]
        assert_array_equal(ratings.scale, [1, 2, 3])


def test_the_bins_of_pandas_cut_are_levels():
    ratings = nar.Ratings(with_values(pd.cut([11.5, 0.2], [0, 2, 10, 20])))
    assert rows_of(ratings) == [(0, 0, "(10, 20]"), (1, 0, "(0, 2]")]
    assert_array_equal(ratings.scale, [1, 2, 3])


def test_a_polars_matrix_names_its_items():
    ratings = nar.Ratings.from_matrix(pl.DataFrame({"hat": [1, None], "cap": [2, 3]}))
    assert rows_of(ratings) == [(0, "cap", 2), (0, "hat", 1), (1, "cap", 3)]


def test_an_arrow_table_is_a_frame():
    table = pytest.importorskip("pyarrow").table({"user": ["a"], "item": [7], "rating": [2]})
    assert rows_of(nar.Ratings(table)) == [("a", 7, 2)]


def test_ratings_of_ratings_are_refused_with_the_cure():
    with pytest.raises(TypeError, match="to_frame"):
        nar.Ratings(nar.Ratings(with_values([1, 2])))


@pytest.mark.parametrize("fill", [0, np.nan])
def test_what_a_sparse_frame_does_not_store_is_unrated(fill):
    wide = pd.DataFrame({"hat": [4, fill], "cap": [fill, 5]}, ["ana", "bo"])
    ratings = nar.Ratings.from_matrix(wide.astype(pd.SparseDtype(float, fill)))
    assert rows_of(ratings) == [("ana", "hat", 4), ("bo", "cap", 5)]


@pytest.mark.parametrize(
    "matrix",
    [
        sparse.dia_array(([[1, 0], [9, 2], [2, 9]], [0, 1, -1]), shape=(2, 2)),
        sparse.bsr_array(np.array([[1, 2], [2, 0]]), blocksize=(2, 2)),
    ],
)
def test_the_scale_says_whether_the_zeros_of_a_padded_format_are_ratings(matrix):
    rows = [(0, 0, 1), (0, 1, 2), (1, 0, 2)]
    assert rows_of(nar.Ratings.from_matrix(matrix, scale=[0, 1, 2])) == [*rows, (1, 1, 0)]
    assert rows_of(nar.Ratings.from_matrix(matrix, scale=[1, 2])) == rows
    with pytest.warns(nar.DataWarning, match="pads with zeros, so the 1 .*scale="):
        assert rows_of(nar.Ratings.from_matrix(matrix)) == rows


def test_a_dense_matrix_that_is_mostly_zeros_is_refused():
    with pytest.raises(ValueError, match="may mean unrated"):
        nar.Ratings.from_matrix(np.diag([3, 4, 5]))


def test_values_that_differ_only_by_rounding_are_one_level():
    assert nar.Ratings(with_values([0.1 + 0.2, 0.3])).scale.tolist() == [0.3]


@pytest.mark.parametrize(
    ("call", "hint"),
    [
        (lambda table: nar.Ratings(pl.from_pandas(table).lazy()), r"\.collect\(\)"),
        (lambda table: nar.Ratings.from_matrix(pl.from_pandas(table).lazy()), r"\.collect\(\)"),
        (nar.Ratings.from_matrix, r"Use Ratings\(frame\)"),
        (lambda table: nar.Ratings(table, users=2), "must list the ids"),
        (lambda table: nar.Ratings(table[["rating"]]), r"user=\.\.\., item=\.\.\."),
        (lambda table: nar.Ratings({**table, "user": "me"}), "pandas.DataFrame"),
    ],
)
def test_common_mistakes_get_their_cure(call, hint):
    with pytest.raises((TypeError, ValueError), match=hint):
        call(with_values([1, 2]))


def test_text_ids_are_sorted_as_python_sorts_them(core):
    rng = np.random.default_rng(0)
    letters = ["a", "b", "\0", "\xe9", "\uffff", "\U0001f600"]
    stems = ["", "customer-", "a" * 6, "a" * 7, "a" * 14]
    texts = [
        stem + "".join(letters[i] for i in rng.integers(6, size=rng.integers(7)))
        for stem in stems * 400
    ]
    for dtype in (object, "string[python]", "string[pyarrow]"):
        ids, positions = code_axis(pd.Series(texts, dtype=dtype)[3:], "user", None)
        assert ids.values[positions].tolist() == texts[3:]
        assert ids.values.tolist() == sorted(set(ids.values))
    for other in (np.str_("a"), "\ud800"):
        ids, _ = code_axis(np.array(["b", other], object), "user", None)
        assert ids.values.tolist() == sorted(["b", other])


def test_cells_are_moved_merged_and_transposed_as_a_dense_table_is():
    rng = np.random.default_rng(0)

    def cells_of(table):
        rows, columns = np.nonzero(table >= 0)
        offsets = np.searchsorted(rows, np.arange(len(table) + 1))
        codes = table[rows, columns].astype(np.uint8)
        return Cells(offsets, columns.astype(np.int32), codes, table.shape[1], 3)

    def assert_holds(cells, table):
        np.testing.assert_equal(astuple(cells), astuple(cells_of(table)))

    upper, lower = rng.integers(-12, 3, (9, 6)), rng.integers(-3, 3, (9, 6))
    assert_holds(cells_of(upper).over(cells_of(lower)), np.where(upper >= 0, upper, lower))
    assert_holds(cells_of(lower).of_items(np.array([4, 1])), lower.T[[4, 1]])
    wider = np.full((18, 7), -1)
    wider[::2, [0, 2, 3, 6]] = lower[:, [0, 2, 3, 5]]
    moved = cells_of(lower).with_users_at(np.arange(0, 18, 2), 18)
    assert_holds(moved.with_items_at(np.array([0, -1, 2, 3, -1, 6]), 7), wider)
