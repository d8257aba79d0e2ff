"""Dask input with no client."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest

pytest.importorskip("dask.dataframe")

import dask.array as da
import dask.dataframe as dd

import notatrandom as nar
from tests.scaling.cases import (
    assert_same_factors,
    assert_same_mixture,
    factors,
    mixture,
    numeric_table,
    of_partitions,
    rating_frames,
    through_parquet,
)

pytestmark = pytest.mark.usefixtures("shards")

FRAME, RANDOM, WITHHELD = rating_frames()
WORDS = ["awful", "poor", "fair", "good", "great"]


def rows(*triples):
    return pd.DataFrame(triples, columns=["user", "item", "rating"])


@pytest.mark.parametrize("selection", ["ignore", "cpt-v", "logit-vd"])
@pytest.mark.parametrize("extras", [{}, {"random_ratings": RANDOM, "withheld": WITHHELD}])
def test_every_selection_model_equals_the_fit_in_memory(selection, extras, tmp_path):
    fits, messages = [], []
    for train in (through_parquet(FRAME, tmp_path), FRAME):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", nar.SelectionWarning)
            fits.append(mixture(selection, n_init=2).fit(train, **extras))
        messages.append([str(w.message) for w in caught if w.category is nar.SelectionWarning])
    assert_same_mixture(*fits)
    assert messages[0] == messages[1]


def test_the_model_holds_no_users_and_predicts_through_history(tmp_path):
    fitted = mixture("cpt-v").fit(dd.from_pandas(FRAME, 3), random_ratings=RANDOM)
    expected = mixture("cpt-v").fit(FRAME, random_ratings=RANDOM)
    fitted.save(tmp_path / "model")
    pairs = FRAME.user[:20], RANDOM.item[:20]
    for model in (fitted, nar.load(tmp_path / "model"), pickle.loads(pickle.dumps(fitted))):
        assert len(model.users_) == 0
        np.testing.assert_allclose(
            model.predict_proba(*pairs, history=FRAME),
            expected.predict_proba(*pairs, history=FRAME),
            atol=1e-5,
        )
    with pytest.warns(nar.UnknownIdWarning, match="new users"):
        fitted.predict(*pairs)


@pytest.mark.parametrize(
    "recode",
    [
        lambda f: f.assign(user="u" + f.user.astype(str), item="é" + f.item.astype(str)),
        lambda f: f.assign(user=("u" + f.user.astype(str)).astype("category")),
        lambda f: f.assign(user=f.user - 150, item=f.item.astype("Int16")),
        lambda f: f.assign(user=f.user.astype("uint64") + np.uint64(2**63 - 290)),
        lambda f: f.assign(rating=(f.rating / 10).astype("float32")),
        lambda f: f.assign(rating=pd.Categorical.from_codes(f.rating - 1, WORDS, ordered=True)),
    ],
)
def test_types_of_ids_and_ratings(recode, tmp_path):
    frame, random = recode(FRAME), recode(RANDOM[:100])
    fitted = mixture("cpt-v").fit(through_parquet(frame, tmp_path), random_ratings=random)
    assert_same_mixture(fitted, mixture("cpt-v").fit(frame, random_ratings=random))


def test_a_user_is_the_same_in_a_partition_of_floats():
    train = of_partitions(FRAME[:500], FRAME[500:].astype(float))
    assert_same_mixture(mixture().fit(train), mixture().fit(FRAME))


def test_the_scale_is_inferred_from_all_partitions():
    ratings = nar.DaskRatings(of_partitions(rows((1, 1, 1), (1, 2, 5)), rows((2, 1, 2))))
    assert ratings.scale.tolist() == [1, 2, 3, 4, 5]
    assert repr(ratings).startswith("DaskRatings(3 ratings, 2 users, 2 items")


def test_ordered_categories_must_agree():
    def part(user, *levels):
        return rows((user, 1, "poor")).astype({"rating": pd.CategoricalDtype(levels, True)})

    assert len(nar.DaskRatings(of_partitions(part(1, "poor"), part(2, *WORDS))).scale) == 5
    with pytest.raises(ValueError, match=r"disagree.*scale="):
        nar.DaskRatings(of_partitions(part(1, "good", "poor"), part(2, *WORDS)))


def test_declared_columns_words_and_population():
    def in_words(frame):
        return frame.assign(rating=np.array(WORDS)[frame.rating - 1])

    frame = in_words(FRAME).rename(columns={"user": "who"})
    settings = {"user": "who", "scale": WORDS, "items": range(23)}
    remote = nar.DaskRatings(dd.from_pandas(frame, 3), n_users=403, **settings)
    local = nar.Ratings(frame, users=range(403), **settings)
    assert (len(remote), remote.n_users, remote.n_items) == (len(local), 403, 23)
    random = in_words(pd.concat([RANDOM, rows((400, 99, 1))]))
    for selection in ("cpt-v", "logit-vd"):
        fits = [mixture(selection).fit(x, random_ratings=random) for x in (remote, local)]
        assert_same_mixture(*fits)


def test_shards_may_be_empty():
    frame, random = rows(("a", "x", 1), ("a", "y", 2)), rows(("b", "z", 1), ("c", "x", 2))
    fitted = mixture().fit(dd.from_pandas(frame, 2), random_ratings=random)
    assert_same_mixture(fitted, mixture().fit(frame, random_ratings=random))


def test_missing_ratings_warn_once_and_their_users_count():
    blank = rows((1000, 3, np.nan), (1001, 77, np.nan))
    fits = []
    for train in (of_partitions(blank, FRAME), pd.concat([blank, FRAME])):
        with pytest.warns(nar.DataWarning, match="2 of the") as caught:
            fits.append(mixture("cpt-v").fit(train, random_ratings=RANDOM))
        assert len(caught) == 1
    assert_same_mixture(*fits)


@pytest.mark.parametrize("policy", ["first", "last"])
def test_duplicates_follow_the_order_of_the_partitions(policy):
    parts = FRAME, FRAME[:200].assign(rating=1)
    remote = nar.DaskRatings(of_partitions(*parts), duplicates=policy)
    local = nar.Ratings(pd.concat(parts), duplicates=policy)
    assert_same_mixture(mixture().fit(remote), mixture().fit(local))


def test_exact_repeats_count_once():
    assert len(nar.DaskRatings(of_partitions(FRAME, FRAME[:200]))) == len(FRAME)


def test_random_ratings_that_add_nothing_warn():
    with pytest.warns(nar.DataWarning, match="holds no pair"):
        mixture().fit(dd.from_pandas(FRAME, 2), random_ratings=FRAME[:9])


def test_a_warm_start_goes_on_from_a_fit_in_memory():
    fits = [mixture(warm_start=True).fit(FRAME).fit(x) for x in (dd.from_pandas(FRAME, 2), FRAME)]
    assert_same_mixture(*fits)
    assert len(fits[0].users_) == 0


@pytest.mark.parametrize(
    ("second", "settings", "message"),
    [
        (rows((1, 1, 3)), {}, "User 1 rated item 1 twice: 1 and 3.*DaskRatings"),
        (rows(("1", 1, 3)), {}, "user ids are strings in some partitions"),
        (rows((3, "1", 3)), {}, "item ids are strings in some partitions"),
        (rows((np.nan, 1, 3)), {}, "user id in row 0 is missing"),
        (rows((3, 1, "good")), {}, "'good' in row 0 is not a number"),
        (rows((3, 1, np.inf)), {}, "infinite"),
        (rows((3, 1, 9)), {"scale": [1, 2]}, "not on the scale"),
        (rows((3, 7, 1)), {"items": [1]}, "item 7 in row 0 is not in items="),
        (rows((3, 1, 1)), {"n_users": 2}, "has 3 users"),
        (rows((3, 1, 1)), {"n_users": 2.5}, "n_users must be an integer"),
        (rows((3, 1, 1)), {"rating": "stars"}, r"DaskRatings\(frame, rating="),
    ],
)
def test_bad_ratings(second, settings, message):
    with pytest.raises(ValueError, match=message):
        nar.DaskRatings(of_partitions(rows((1, 1, 1), (2, 1, 2)), second), **settings)


def test_bad_arguments_of_fit():
    with pytest.raises(ValueError, match="no ratings"):
        mixture().fit(of_partitions(FRAME[:0]))
    with pytest.raises(ValueError, match="one level"):
        mixture().fit(of_partitions(FRAME.assign(rating=1)))
    with pytest.raises(ValueError, match="user ids of withheld"):
        mixture().fit(of_partitions(FRAME), withheld=rows(("a", 1, 1)))
    with pytest.raises(TypeError, match="from_dask_array"):
        mixture().fit(da.ones((4, 3)))
    with pytest.raises(TypeError, match="in memory use Ratings"):
        nar.DaskRatings(FRAME)


@pytest.mark.parametrize("noise", ["diagonal", "isotropic"])
@pytest.mark.parametrize("n_rows", [200, 2500])
def test_the_factor_mixture_equals_the_fit_in_memory(noise, n_rows, tmp_path):
    table = numeric_table(n_rows)
    frame = through_parquet(table, tmp_path)
    expected = factors(noise=noise, n_init=2).fit(table)
    for data in (frame, frame.to_dask_array(), da.from_array(table.to_numpy(), chunks=(150, 2))):
        fitted = factors(noise=noise, n_init=2).fit(data)
        assert_same_factors(fitted, expected)
        assert hasattr(fitted, "feature_names_in_") == (data is frame)


def test_columns_are_judged_over_all_partitions(tmp_path):
    table = numeric_table(300)
    table["flag"] = (table.a > 3).astype("boolean")
    table["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(300) % 7, "D")
    table["constant"], table["void"] = 0.1, np.nan
    table.loc[:120, ["flag", "b"]] = np.nan
    table.loc[7] = None
    fits = []
    for data in (through_parquet(table, tmp_path), table):
        with pytest.warns(nar.DataWarning) as caught:
            fits.append(factors().fit(data))
        assert ["'void'" in str(caught[0].message), "1 row" in str(caught[1].message)] == [True] * 2
    assert_same_factors(*fits)
    pd.testing.assert_frame_equal(fits[0].impute(table), fits[1].impute(table))


def test_a_factor_mixture_goes_on_from_its_last_fit():
    table = numeric_table(200)
    again = dd.from_pandas(table[list("edcba")], 3), table
    assert_same_factors(*(factors(warm_start=True).fit(table).fit(data) for data in again))


def test_bad_tables():
    table = numeric_table(20)
    for data, message in [
        (of_partitions(table[:0]), "0 rows"),
        (of_partitions(table, table.assign(a=True)), "'a' holds a number in one partition"),
        (of_partitions(table.assign(a="x")), "needs numbers"),
        (of_partitions(table, table.assign(a=np.inf)), "infinity"),
        (da.ones(5), "2D Dask array"),
    ]:
        with pytest.raises(ValueError, match=message):
            factors().fit(data)


@pytest.mark.parametrize(
    "call",
    [
        nar.Ratings,
        nar.Ratings.from_matrix,
        nar.DirichletProcessMixture().fit,
        nar.ConditionalRBM().fit,
        nar.RatingEnsemble().fit,
        nar.compare,
        nar.LatentClass().fit,
        nar.Imputer().fit,
        nar.littles_test,
        lambda data: nar.ConditionalRBM().fit(nar.DaskRatings(dd.from_pandas(FRAME, 1))),
        lambda data: mixture().fit(FRAME, random_ratings=data),
        lambda data: factors().fit(FRAME).impute(data),
        lambda data: nar.MissingDataClassifier().fit(data, FRAME.rating > 3),
        lambda data: nar.KernelLogisticRegression().fit(data, FRAME.rating > 3),
        lambda data: nar.FactorDiscriminant().fit(data, FRAME.rating > 3),
        lambda data: nar.Maxent().fit(data, FRAME.rating > 3),
    ],
)
def test_everything_else_refuses_dask(call):
    for data in (dd.from_pandas(FRAME, 2), da.from_array(FRAME.to_numpy())):
        with pytest.raises(TypeError, match=r"only by MultinomialMixture.*compute"):
            call(data)
