"""Sizes that cannot work are refused before anything large is allocated."""

import numpy as np
import pytest
from scipy import sparse

import notatrandom as nar
from notatrandom._base import checks
from tests.ratings.cases import standard_data

pytestmark = pytest.mark.filterwarnings("ignore::notatrandom.SelectionWarning")


@pytest.fixture(autouse=True)
def small_machine(monkeypatch):
    monkeypatch.setattr(checks, "memory_limit", lambda: 1e8)


def population(n_users, n_items, **options):
    table = standard_data()[0].to_frame()
    return nar.Ratings(table, users=range(n_users), items=range(n_items), **options)


def empty_matrix(*shape):
    return nar.Ratings.from_matrix(sparse.coo_array(shape))


@pytest.mark.parametrize(
    ("model", "setting"),
    [
        (nar.MultinomialMixture, "n_components"),
        (nar.DirichletProcessMixture, "n_chains"),
        (nar.DirichletProcessMixture, "n_leans"),
        (nar.ConditionalRBM, "n_hidden"),
        (nar.OrdinalFactors, "n_chains"),
    ],
)
@pytest.mark.parametrize("size", [np.int32(2**31 - 1), 10**30])
def test_an_absurd_setting_is_named(model, setting, size):
    with pytest.raises(MemoryError, match=rf"would need about .* GB.*Lower .*{setting}"):
        model(**{setting: size}).fit(standard_data()[0])


@pytest.mark.parametrize(
    "call",
    [
        lambda: population(10**8, 40),
        lambda: empty_matrix(10**9, 10),
        lambda: nar.ResponseModel().fit(sparse.coo_array(([1], ([0], [0])), (10**9, 10**9))),
        lambda: nar.Ratings.from_matrix(np.broadcast_to(1.0, (10**4, 10**5))),
        lambda: nar.simulate_ratings(10**7, 100),
        lambda: nar.simulate_ratings(10**7, 10**6),
        lambda: nar.simulate_ratings(n_components=10**10),
        lambda: nar.MultinomialMixture(1).fit(population(500, 10**5, scale=range(101))),
        lambda: nar.OrdinalFactors(10**4).fit(population(10**4, 10**4)),
        lambda: nar.RatingEnsemble().fit(population(200_000, 40)),
        lambda: nar.item_averages(population(500, 10**5)),
    ],
)
def test_data_that_cannot_fit_are_refused_with_their_size(call):
    with pytest.raises(MemoryError, match="would need about"):
        call()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: population(10**30, 40), "limit of 2,147,483,646"),
        (lambda: empty_matrix(10, 2**31), "items are more than the limit"),
        (lambda: nar.ConditionalRBM(cd_steps=10**30).fit(standard_data()[0]), "cd_steps"),
        (
            lambda: nar.DirichletProcessMixture(n_split_merge=10**30).fit(standard_data()[0]),
            "n_split_merge",
        ),
    ],
)
def test_fixed_limits_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
