import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import stats

from tests.reference import donors as twin

GROWTH = {"n_guides": 2, "leaf_rows": 6, "fewest_rows": 4, "significance": 3.0}


def problem(n_donors=70, n_classes=3):
    rng = np.random.default_rng(0)
    columns = rng.normal(size=(4, n_donors + 30))
    columns[0] = np.round(columns[0])
    cells = columns[0, :n_donors] + columns[3, :n_donors] + 0.5 * rng.normal(size=n_donors)
    classes = np.where(columns[1, :n_donors] > 0.5, 0, rng.integers(n_classes, size=n_donors))
    return np.split(columns, [n_donors], axis=1), {"ranks": cells, "classes": classes}


@pytest.mark.parametrize("n_classes", [1, 3])
def test_leaves_are_those_of_the_twin(core, n_classes):
    columns, targets = problem(n_classes=n_classes)
    order, links, leaves = core.donors.grow(*columns, **targets, **GROWTH, n_threads=1)
    found = [set(order[begin:end]) for begin, end, _ in links[leaves]]
    assert found == twin.leaves(*columns, **targets, **GROWTH)
    assert len(set(leaves)) > 4


def chances_of(n_outcomes):
    rng = np.random.default_rng(0)
    sizes = {"outcomes": 70, "donor_leanings": 70, "recipient_leanings": 30}
    chances = {name: rng.normal(size=(n_outcomes, size)) for name, size in sizes.items()}
    return chances | {"weights": rng.exponential(size=70), "uniforms": rng.random(30)}


@pytest.mark.parametrize(("height", "n_outcomes"), [(0, 0), (0, 2), (1, 1), (50, 0)])
def test_draws_are_those_of_the_twin(core, height, n_outcomes):
    columns, targets = problem()
    tree = core.donors.grow(*columns, **targets, **GROWTH, n_threads=1)
    chances = chances_of(n_outcomes) | {"height": height}
    assert_array_equal(core.donors.draw(*tree, **chances), twin.draw(*tree, **chances))


def test_a_large_tree_is_the_same_on_any_threads(core):
    columns, targets = problem(15_000)
    one, three = (core.donors.grow(*columns, **targets, **GROWTH, n_threads=n) for n in (1, 3))
    for pair in zip(one, three, strict=True):
        assert_array_equal(*pair)


def test_uniforms_are_even_and_follow_their_keys(core):
    keys = np.arange(5000, dtype=np.uint64)
    first, second = (core.donors.keyed_uniforms(keys, seed) for seed in (0, 1))
    assert stats.kstest(first, "uniform").pvalue > 0.01
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.05
    assert_array_equal(core.donors.keyed_uniforms(keys[::-7], 0), first[::-7])


def test_broken_input_is_refused(core):
    (donors, recipients), targets = problem()
    for change in (
        {"classes": targets["classes"] - 1},
        {"ranks": np.full(70, np.nan)},
        {"n_guides": 5},
        {"fewest_rows": 0},
    ):
        with pytest.raises(ValueError, match=r"class|finite|guide|rows"):
            core.donors.grow(donors, recipients, **targets | GROWTH | change, n_threads=1)
    order, links, leaves = core.donors.grow(donors, recipients, **targets, **GROWTH, n_threads=1)
    chances = chances_of(1) | {"uniforms": np.full(30, np.nan), "height": 1}
    for tree in ((order + 1, links, leaves), (order, links + 70, leaves), (order, links, ~leaves)):
        with pytest.raises(ValueError, match=r"range|link|donors"):
            core.donors.draw(*tree, **chances)
