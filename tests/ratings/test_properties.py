"""Ids and scales, on whatever values Hypothesis finds."""

import numpy as np
import pandas as pd
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import notatrandom as nar
from notatrandom._data import find_sentinels

quick = settings(max_examples=40, deadline=None, derandomize=True, database=None)

PANDAS_SEES_PAST_NUL = int(pd.__version__.partition(".")[0]) >= 3
INTEGERS = st.one_of(
    st.integers(-9, 9),
    st.integers(),
    st.builds(int.__add__, st.sampled_from([2**53, 2**63, -(2**63), 2**64]), st.integers(-2, 2)),
)
STRINGS = st.one_of(
    st.sampled_from(["", " ", "007", "7", "7.0", "NA", "nan", "None", "Zoë", "Zoe\u0308"]),
    st.text(st.characters(codec="utf-8"), max_size=3),
    st.text("a\0", max_size=3),
).filter(lambda text: "\0" not in text or PANDAS_SEES_PAST_NUL)
CHOSEN, RANDOM = (
    part.to_frame()
    for part in nar.simulate_ratings(
        6, 6, response_probabilities=[0.4, 0.5, 0.7], random_per_user=1, random_state=0
    )
)


def distinct_ids(size):
    """Sorted, and all integers or all strings."""
    lists = (
        st.lists(ids, min_size=size, max_size=size, unique=True) for ids in (INTEGERS, STRINGS)
    )
    return st.one_of(*lists).map(lambda ids: np.array(sorted(ids), object))


def relabelled(table, users, items):
    ids = {"user": users[table["user"]], "item": items[table["item"]]}
    return table.assign(**{axis: pd.Series(x, dtype=object) for axis, x in ids.items()})


def with_values(values):
    return pd.DataFrame({"user": range(len(values)), "item": 0, "rating": values})


@quick
@given(distinct_ids(6), distinct_ids(6))
def test_ids_survive_a_round_trip_through_a_frame(users, items):
    table = relabelled(CHOSEN, users, items)
    ratings = nar.Ratings(table.iloc[::-1], users=users[::-1], items=items)
    again = nar.Ratings(ratings.to_frame(), users=ratings.users, items=ratings.items)
    assert (again.users.tolist(), again.items.tolist()) == (users.tolist(), items.tolist())
    assert again.to_frame().to_dict("list") == table.to_dict("list")


@quick
@given(distinct_ids(6), distinct_ids(6))
def test_relabelling_ids_in_the_same_order_changes_nothing(users, items):
    def predictions(users, items):
        chosen, random = (relabelled(part, users, items) for part in (CHOSEN, RANDOM))
        model = nar.MultinomialMixture(2, max_iter=3, tol=0, random_state=0)
        model.fit(chosen, random_ratings=random)
        top = model.recommend(users)
        return (
            model.predict(np.repeat(users, 6), np.tile(items, 6)),
            [items.tolist().index(item) for item in top["item"].tolist()],
        )

    plain = predictions(np.arange(6), np.arange(6))
    for found, expected in zip(predictions(users, items), plain, strict=True):
        assert_array_equal(found, expected)


@quick
@given(
    st.lists(st.integers(0, 100), min_size=2, max_size=8, unique=True),
    st.integers(-20, 20),
    st.sampled_from([1, 10, 0.5, 0.25, 0.1, 1 / 3]),
    st.sampled_from([np.float64, np.float32]),
)
def test_the_inferred_scale_is_the_coarsest_grid_that_holds_the_values(steps, start, step, dtype):
    steps = np.array(steps)
    values = ((start + steps) * step).astype(dtype)
    assume(not find_sentinels(values, kind="ratings"))
    ratings = nar.Ratings(with_values(values))
    grid = np.arange(steps.min(), steps.max() + 1, np.gcd.reduce(steps - steps.min()))
    assert_allclose(ratings.scale, (start + grid) * step, atol=1e-4)
    assert_allclose(ratings.to_frame()["rating"], values, atol=1e-4)
    assert_allclose(nar.Ratings(ratings.to_frame()).scale, ratings.scale, atol=1e-6)
