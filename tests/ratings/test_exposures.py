from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import notatrandom as nar

J_SHAPED = np.array([-1.9, -2.7, -2.6, -1.3, 0.6])


@cache
def store(n_users=None):
    """Every purchase with its buyer's opinion, and the reviews. By default each buys once."""
    rng = np.random.default_rng(0)
    item = rng.choice(60, 12_000, p=rng.dirichlet(np.full(60, 3)))
    user = np.arange(len(item)) if n_users is None else rng.integers(n_users, size=len(item))
    liking = rng.normal(rng.normal(3.2, 0.7, 60)[item] + rng.normal(0, 0.4, len(item))[user])
    bought = pd.DataFrame({"user": user, "item": item, "rating": liking.round().clip(1, 5)})
    bought = bought.drop_duplicates(["user", "item"]).astype(int)
    return bought, bought[rng.random(len(bought)) < expit(J_SHAPED[bought["rating"] - 1])]


def quick():
    return nar.MultinomialMixture(2, tol=1e-4, random_state=0)


@pytest.mark.parametrize("n_users", [None, 1000])
@pytest.mark.parametrize("as_counts", [False, True])
def test_averages_are_over_each_items_buyers(n_users, as_counts):
    bought, reviews = store(n_users)
    exposures = bought["item"].value_counts() if as_counts else bought[["user", "item"]]
    model = nar.OrdinalFactors(2, n_sweeps=40, random_state=0).fit(reviews, exposures=exposures)
    hidden = bought.drop(reviews.index)["rating"].mean()
    assert model.unrated_mean_["lower"] < hidden < model.unrated_mean_["upper"]
    table = nar.item_averages(reviews, exposures=exposures, model=model)
    truth = bought.groupby("item")["rating"].mean()
    errors = table[["average", "observed"]].sub(truth, axis=0).abs().mean()
    assert errors["average"] < errors["observed"] / 2
    assert truth.between(table["lower"], table["upper"]).mean() > 0.9
    ranks = truth.rank(ascending=False)
    assert ranks.between(table["rank_lower"], table["rank_upper"]).mean() > 0.85
    assert (table["rank_upper"] - table["rank_lower"]).mean() < 30
    with pytest.raises(ValueError, match="same exposures"):
        nar.item_averages(reviews, model=model)


def test_rated_pairs_count_once_whether_they_are_listed_or_not():
    bought, reviews = store()
    forms = bought, bought.drop(reviews.index), pd.concat([bought, bought[::2]])
    first, *others = (quick().fit(reviews, exposures=form) for form in forms)
    assert len(first.users_) == len(bought)
    assert all(other.tilt_.equals(first.tilt_) for other in others)


def test_a_fitted_model_takes_exposures_that_its_fit_lacked():
    bought, reviews = store()
    counts = bought["item"].value_counts()
    late, early = (
        nar.item_averages(reviews, exposures=counts, model=quick().fit(reviews, exposures=known))
        for known in (None, counts)
    )
    assert_allclose(late["average"], early["average"], atol=0.01)


def test_an_item_with_no_review_is_listed_and_one_that_all_reviewed_is_exact():
    bought, reviews = store()
    counts = bought["item"].value_counts()
    counts[0], counts[99], counts[100] = (reviews["item"] == 0).sum(), 40, 0
    table = nar.item_averages(reviews, exposures=counts.to_dict(), model=quick().fit(reviews))
    assert table.loc[0, "lower"] == table.loc[0, "upper"] == table.loc[0, "observed"]
    assert table.loc[[99, 100], "observed"].isna().all()
    assert table.loc[[99, 100], "std_error"].min() > table["std_error"].median()


@pytest.mark.parametrize("as_counts", [False, True])
def test_an_error_is_estimated_over_the_exposures(as_counts):
    bought, reviews = store(1000)
    exposures = bought["item"].value_counts() if as_counts else bought
    train, test = nar.Ratings(reviews).split(0.3, random_state=0)
    model = quick().fit(train, exposures=exposures)
    table = nar.estimate_error(lambda users, items: 5, test, exposures=exposures, model=model)
    misses = (table["estimate"] - np.mean((bought["rating"] - 5) ** 2)).abs()
    assert (misses.drop("naive") < misses["naive"] / 2).all()
    assert (misses < 2 * table["std_error"]).drop("naive").all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda counts: counts.mask(counts.index == 7, 1), "Item 7 has .* only 1 user"),
        (lambda counts: counts.drop(7), "Item 7 has .* only 0 user"),
        (lambda counts: counts.mask(counts.index == 7), "nan for item 7"),
        (lambda counts: counts + 0.5, "which is no count"),
        (lambda counts: pd.concat([counts, counts[[7]]]), "item 7 twice"),
        (lambda counts: counts.rename(str), "one type"),
        (lambda counts: counts.reset_index(), "Series of counts"),
        (lambda counts: pd.DataFrame({"user": [0], "item": [1000]}), "same ids"),
    ],
)
def test_exposures_that_cannot_be_right_are_named(change, message):
    bought, reviews = store()
    with pytest.raises(ValueError, match=message):
        quick().fit(reviews, exposures=change(bought["item"].value_counts()))


@pytest.mark.parametrize("family", [quick, lambda: nar.OrdinalFactors(2, n_sweeps=30)])
def test_on_dask_pairs_are_taken_as_counts(family):
    dd = pytest.importorskip("dask.dataframe")
    bought, reviews = store(1000)
    counts, unrated = bought["item"].value_counts(), bought.drop(reviews.index)
    local = family().set_params(random_state=0).fit(reviews, exposures=counts)
    for exposures in (counts, dd.from_pandas(unrated, 2)):
        model = family().set_params(random_state=0)
        model.fit(dd.from_pandas(reviews, 3), exposures=exposures)
        assert_allclose(model.value_effects_, local.value_effects_, atol=1e-6)
        assert_allclose(model.unrated_mean_, local.unrated_mean_, atol=0.06)
