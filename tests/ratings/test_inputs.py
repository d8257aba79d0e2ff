"""The data that users bring, through every class of rating model."""

import copy
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.model_selection import GridSearchCV

import notatrandom as nar
from notatrandom.ratings import _correction
from notatrandom.ratings._data._ids import Ids
from notatrandom.ratings._data._side_features import SideFeatures
from tests.ratings.cases import FAMILIES, fitted, standard_data

pytestmark = [
    pytest.mark.filterwarnings("ignore::notatrandom.SelectionWarning"),
    pytest.mark.filterwarnings("ignore::notatrandom.ConvergenceWarning"),
]

CHOSEN, RANDOM = (
    part.to_frame()
    for part in nar.simulate_ratings(
        12, 6, response_probabilities=[0.3, 0.4, 0.5, 0.6, 0.7], random_per_user=1, random_state=0
    )
)
USERS, ITEMS = np.repeat(np.arange(12), 6), np.tile(np.arange(6), 12)


@pytest.fixture(params=FAMILIES, ids=lambda case: case.name)
def case(request):
    return request.param


@pytest.fixture
def expected(case):
    return case.fit(CHOSEN, RANDOM).predict_proba(USERS, ITEMS)


def test_a_conflict_is_an_error_and_an_exact_repeat_counts_once(case, expected):
    repeated = pd.concat([CHOSEN, CHOSEN.head(3)], ignore_index=True)
    assert_array_equal(case.fit(repeated, RANDOM).predict_proba(USERS, ITEMS), expected)
    repeated.loc[len(CHOSEN), "rating"] = CHOSEN["rating"][0] % 5 + 1
    for call in (
        lambda: case.fit(repeated, RANDOM),
        lambda: case.fit(CHOSEN, repeated),
        lambda: fitted(case).predict(0, 0, history=repeated),
    ):
        with pytest.raises(ValueError, match=r'User 0 rated item \d twice.*"first".*"last"'):
            call()


def test_a_missing_rating_is_not_rated_and_an_infinite_one_is_an_error(case, expected):
    with_gaps = pd.concat([CHOSEN, RANDOM.head(2).assign(rating=np.nan)], ignore_index=True)
    for table in (with_gaps, with_gaps.astype("Int64"), pl.from_pandas(with_gaps)):
        with pytest.warns(nar.DataWarning, match="2 of the"):
            model = case.fit(table, RANDOM)
        assert_array_equal(model.predict_proba(USERS, ITEMS), expected)
    with pytest.raises(ValueError, match=f"row {len(CHOSEN)} is infinite"):
        case.fit(with_gaps.fillna(np.inf), RANDOM)


def test_how_the_levels_are_coded_changes_nothing(case, expected):
    words = ["awful", "poor", "None", "good", "great"]
    for code in (
        lambda rating: rating - 1,
        lambda rating: rating / 2 - 1.5,
        lambda rating: pd.Categorical.from_codes(rating - 1, words, ordered=True),
    ):
        chosen, random = (part.assign(rating=code(part["rating"])) for part in (CHOSEN, RANDOM))
        assert_array_equal(case.fit(chosen, random).predict_proba(USERS, ITEMS), expected)


def test_zero_is_a_rating_in_a_sparse_matrix(case, expected):
    matrix = sparse.coo_array((CHOSEN["rating"] - 1, (CHOSEN["user"], CHOSEN["item"])), (12, 6))
    model = case.fit(nar.Ratings.from_matrix(matrix), RANDOM.assign(rating=RANDOM["rating"] - 1))
    assert_array_equal(model.predict_proba(USERS, ITEMS), expected)


def test_continuous_ratings_are_refused_with_how_to_bin_them(case):
    values = np.random.default_rng(0).normal(size=3000)
    with pytest.raises(ValueError, match=r"Bin them.*pandas\.cut"):
        case.fit(pd.DataFrame({"user": range(3000), "item": 0, "rating": values}), RANDOM)


@pytest.mark.parametrize(
    "names",
    [["007", "7", "7.0", "NA", "Zoë", "nan"], [-1, 7, 2**53, 2**53 + 1, 2**63, 2**70]],
    ids=["strings", "integers"],
)
def test_awkward_ids_are_kept_exactly(case, expected, names):
    names = np.array(names, object)
    model = case.fit(*(part.assign(item=names[part["item"]]) for part in (CHOSEN, RANDOM)))
    assert model.items_.tolist() == names.tolist()
    assert_array_equal(model.predict_proba(USERS, names[ITEMS]), expected)
    visitor = pd.DataFrame({"user": -1, "item": names[3:4], "rating": 5})
    assert set(model.recommend(-1, history=visitor)["item"]) == set(names) - {names[3]}


def test_ids_come_in_any_container(case):
    model = fitted(case)
    for users in (7, 7.0, np.int8(7), (7,), range(7, 8), pd.Series([7.0]), pl.Series([7])):
        assert_array_equal(model.predict(users, [3, 4]), model.predict([7, 7], [3, 4]))


@pytest.mark.parametrize("axis", ["user", "item"])
def test_a_single_user_or_item_fits(case, axis):
    table = pd.DataFrame({"user": range(4), "item": range(4), "rating": [1, 2, 3, 1], axis: 0})
    model = case.fit(table.head(3), table.tail(1))
    assert model.predict_proba(0, 0).sum() == pytest.approx(1)


def test_a_single_level_is_refused_with_the_cure(case):
    with pytest.raises(ValueError, match=r"one level.*scale="):
        case.fit(CHOSEN.assign(rating=1), RANDOM.assign(rating=1))


def test_fitted_attributes_are_plain_and_documented(case):
    model = fitted(case)
    names = [name for name in dir(model) if name[0] != "_" == name[-1] and hasattr(model, name)]
    assert {"selection_", "anchored_", "users_", "items_", "scale_"} < set(names)
    for name in names:
        assert name in type(model).__doc__
        assert not type(getattr(model, name)).__module__.startswith("notatrandom")


def test_ids_cannot_be_scrambled_in_place(case):
    for ids in (fitted(case).items_, standard_data()[0].users):
        with pytest.raises(ValueError, match="read-only"):
            np.random.default_rng(0).shuffle(ids)


@pytest.mark.parametrize("history", [None, standard_data()[0]], ids=["trained", "new"])
def test_the_size_of_a_block_changes_nothing(case, history, monkeypatch):
    model, rng = fitted(case), np.random.default_rng(0)
    pairs = rng.integers(20, size=300), rng.integers(40, size=300)
    whole = model.predict_proba(*pairs, history=history), model.recommend(range(9), history=history)
    monkeypatch.setattr(_correction, "_PROBABILITIES_PER_BLOCK", 100)
    assert_array_equal(model.predict_proba(*pairs, history=history), whole[0])
    assert model.recommend(range(9), history=history).equals(whole[1])


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
def test_a_call_for_one_user_starts_no_threads(case):
    model = copy.deepcopy(fitted(case)).set_params(n_jobs=2)
    model.recommend(0)  # the first list learns the choice model
    visitor = pd.DataFrame({"user": -1, "item": [0, 1], "rating": 5})

    def new_threads():
        before = set(os.listdir("/proc/self/task"))
        for user in (3, -1):
            model.predict(user, np.arange(10_000) % 40, history=visitor)
            model.recommend(user, history=visitor)
        return set(os.listdir("/proc/self/task")) - before

    with ThreadPoolExecutor(1) as pool:  # a fresh thread has no OpenMP team yet
        assert not pool.submit(new_threads).result()


def test_grid_search_takes_a_frame_and_points_ratings_to_it():
    chosen, anchor, _ = standard_data()
    search = GridSearchCV(nar.MultinomialMixture(random_state=0), {"n_components": [1, 3]}, cv=2)
    search.fit(chosen.to_frame().sample(frac=1, random_state=0), random_ratings=anchor)
    assert search.best_params_ == {"n_components": 3}
    with pytest.raises(TypeError, match="to_frame"):
        search.fit(chosen)


def test_side_features_come_as_a_mapping_too():
    features = {"item": range(5, -1, -1), "price": [1, 5, 2, 8, 3, 9]}
    model = nar.OrdinalFactors(2, n_sweeps=5, random_state=0)
    first, second = (
        model.fit(CHOSEN, item_features=table).predict(USERS, ITEMS)
        for table in (features, pd.DataFrame(features))
    )
    assert_array_equal(first, second)
    with pytest.raises(TypeError, match="read_table"):
        model.fit(CHOSEN, item_features="items.csv")


def side_features(table, first_id=1):
    return SideFeatures.of(table, Ids(first_id + np.arange(6), "item"), "item")


@pytest.mark.parametrize("name", ["item", "item_id", "ItemID", "movieId", "id"])
def test_side_features_are_matched_by_a_column_of_ids(name):
    table = pd.DataFrame({"brand_id": [1, 1, 2, 2, 3, 3], name: range(6, 0, -1), "x": range(6)})
    features = side_features(table)
    assert features.values[:, 1].tolist() == [5, 4, 3, 2, 1, 0]
    assert features.for_table(table[:1]).ids.values.tolist() == [6]


def test_side_features_are_never_matched_by_position_unasked():
    table = pd.DataFrame({"x": np.linspace(0, 1, 7)})
    with pytest.raises(ValueError, match=r"only counts them.*rename_axis"):
        side_features(table)
    with pytest.raises(ValueError, match=r"set_index\('sku'\)"):
        side_features(table.assign(sku=range(6, -1, -1)), first_id=0)
    with pytest.raises(ValueError, match="only counts them"):
        side_features(table, first_id=0).for_table(table[:1])
    with pytest.raises(ValueError, match="could be in any of"):
        side_features(table.assign(imdb_id=range(7), tmdb_id=range(1, 8)))
    assert len(side_features(table.rename_axis("item")).ids) == 7


@pytest.mark.parametrize("join", ["|".join, ", ".join, ";".join, list, set])
def test_tags_in_one_cell_count_one_by_one(join):
    cells = [*map(join, ["ab", "ba", "c", "ac", "bc"]), None]
    features = side_features(pd.DataFrame({"tags": cells}, range(1, 7)))
    assert features.columns.names == ["tags=a", "tags=b", "tags=c"]
    assert features.values[:5].tolist() == [[1, 1, 0], [1, 1, 0], [0, 0, 1], [1, 0, 1], [0, 1, 1]]
    assert not features.find(np.array([6]))[0].any()
    later = features.for_table(pd.DataFrame({"item": [9], "tags": [join("cz")]}))
    assert later.values.tolist() == [[0, 0, 1]]


def test_a_comma_within_a_name_makes_no_tags():
    towns = pd.DataFrame({"town": ["Paris, France", "Lyon, France"] * 3}, range(1, 7))
    assert not side_features(towns).tags
