"""The model of who rates what: its kernels against their twins, and what it promises."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logit

from notatrandom._base.cells import RANDOM, WITHHELD, Cells
from notatrandom.ratings._response import fit_responses, fit_responses_in_parts
from tests.reference import response as twin

WHOLE = {"complete": True, "fitted": True, "n_threads": 1}


def cells_of(chosen):
    offsets = np.r_[0, np.cumsum(chosen.sum(axis=1))].astype(np.int64)
    items = np.nonzero(chosen)[1].astype(np.int32)
    return Cells(offsets, items, np.zeros(len(items), np.uint8), chosen.shape[1], 1)


def simulate(n_users, n_items, *, level=-3.0, taste=0.7, seed=0):
    """Who chose what, and the true chances."""
    rng = np.random.default_rng(seed)
    tastes = rng.normal(size=(n_users, 3)) @ rng.normal(size=(3, n_items))
    margins = rng.normal(0, 0.6, (n_users, 1)) + rng.normal(0, 0.8, n_items)
    truth = expit(level + margins + taste * tastes)
    return rng.random(truth.shape) < truth, truth


def all_pairs(cells):
    return np.divmod(np.arange(cells.n_users * cells.n_items), cells.n_items)


def table(model, cells, **options):
    return model.of_pairs(cells, *all_pairs(cells), **WHOLE | options).reshape(cells.n_users, -1)


def log_loss(chances, truth):
    return -np.mean(truth * np.log(chances) + (1 - truth) * np.log1p(-chances))


@pytest.mark.parametrize("shape", [(61, 37), (130, 101)])
def test_kernels_match_their_twins(core, shape):
    chosen = simulate(*shape, level=-2)[0]
    chosen[3], chosen[:, 5] = False, False
    # Withheld cells count as chosen, and random ones do not.
    stored = chosen | (np.random.default_rng(1).random(shape) < 0.05)
    codes = np.where(chosen, np.arange(shape[1]) % 2 * WITHHELD, RANDOM)[stored].astype(np.uint8)
    cells = replace(cells_of(stored), codes=codes)
    model, kernels = fit_responses(cells, 0, 2), core.response
    spectrum, chosen = model.spectrum, chosen.astype(float)

    counts, diagonal = kernels.item_sums(cells.native())
    assert_array_equal(counts, chosen.sum(axis=0))
    assert_allclose(diagonal, twin.gram(chosen).diagonal(), rtol=1e-5)
    product = kernels.gram_product(cells.native(), spectrum.basis[:-1], 2)
    assert_allclose(product, twin.gram(chosen) @ spectrum.basis[:-1], atol=1e-4)
    assert_allclose(spectrum.strengths[:4], np.linalg.eigvalsh(twin.gram(chosen))[:-5:-1], 1e-3)

    arrays = spectrum.basis, spectrum.strengths, spectrum.item_tails
    for fitted in (False, True):
        scores, rated, _ = kernels.pair_scores(
            cells.native(), *all_pairs(cells), *arrays, fitted, 2
        )
        assert_allclose(scores, twin.pair_scores(chosen, *arrays, fitted).ravel(), atol=1e-4)
        assert_array_equal(rated, chosen.ravel())


@pytest.mark.parametrize("level", [-3.0, 1.0])
def test_chances_are_personal_and_calibrated(level):
    chosen, truth = simulate(1200, 300, level=level)
    cells = cells_of(chosen)
    chances = table(fit_responses(cells, 0, 1), cells)
    margins = np.outer(chosen.mean(axis=1), chosen.mean(axis=0)) / chosen.mean()
    best, plain = log_loss(truth, truth), log_loss(margins.clip(1e-4, 0.97), truth)
    assert log_loss(chances, truth) < (best + plain) / 2
    order = np.argsort(chances, axis=None)
    for decile in np.array_split(order, 10):
        assert truth.flat[decile].sum() / chances.flat[decile].sum() == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("shape", [(300, 1000), (2000, 200)])
def test_a_rated_cell_scores_as_if_it_had_been_held_out(shape):
    chosen = simulate(*shape)[0]
    rows, items = np.nonzero(chosen & (np.random.default_rng(1).random(shape) < 0.01))
    without = chosen.copy()
    without[rows, items] = False
    left_out, held_out = (
        logit(fit_responses(cells, 0, 1).of_pairs(cells, rows, items, **WHOLE))
        for cells in map(cells_of, (chosen, without))
    )
    assert abs(np.mean(left_out - held_out)) < 0.1
    assert np.corrcoef(left_out, held_out)[0, 1] > 0.97


def test_inverse_chances_add_up_even_where_a_rating_stands_alone():
    chosen = simulate(400, 1500, level=-6.5, taste=0.3)[0]
    chosen = chosen[chosen.any(axis=1)][:, chosen.any(axis=0)]
    cells = cells_of(chosen)
    weights = chosen / table(fit_responses(cells, 0, 1), cells)
    alone = chosen.sum(axis=0) == 1
    assert alone.mean() > 0.3
    assert 0.5 < weights[:, alone].mean() < 2


def test_noise_is_not_taken_for_taste():
    chosen, truth = simulate(800, 400, taste=0)
    cells = cells_of(chosen)
    errors = np.log(table(fit_responses(cells, 0, 1), cells) / truth)
    assert abs(errors[chosen].mean() - np.average(errors, weights=truth)) < 0.02


def test_threads_change_no_bit_and_parts_only_the_sample():
    cells = cells_of(simulate(3000, 300)[0])
    one, three = (fit_responses(cells, 5, n_threads) for n_threads in (1, 3))
    assert pickle.dumps(one) == pickle.dumps(three)
    parts = [cells.take_users(rows) for rows in np.split(np.arange(3000), [0, 1000])]
    merged = fit_responses_in_parts(
        lambda f: [pickle.loads(pickle.dumps(f))(p, 1) for p in parts], 5
    )
    assert_allclose(merged.spectrum.strengths, one.spectrum.strengths, rtol=1e-3)
    some = cells.take_users(np.arange(100))
    assert np.abs(np.log(table(merged, some) / table(one, some))).mean() < 0.1


@pytest.mark.parametrize("n_old", [300, 590])
def test_an_update_is_as_good_as_a_refit(n_old):
    chosen, truth = simulate(600, 200)
    old_items = np.delete(np.arange(200), [0, 77])
    cells = cells_of(chosen)
    updated = fit_responses(cells_of(chosen[:n_old, old_items]), 0, 1).updated(cells, old_items, 1)
    refitted = fit_responses(cells, 0, 1)
    assert log_loss(table(updated, cells), truth) < 1.01 * log_loss(table(refitted, cells), truth)


@pytest.mark.parametrize(
    "chosen",
    [np.ones((1, 1)), np.ones((1, 5)), np.ones((40, 7)), np.eye(90), np.zeros((3, 4)), np.tri(4)],
    ids=["one cell", "one user", "all rated", "nothing shared", "none rated", "tiny"],
)
def test_degenerate_tables_get_chances(chosen):
    cells = cells_of(chosen > 0)
    model = fit_responses(cells, 0, 1)
    for complete in (False, True):
        chances = table(model, cells, complete=complete)
        assert ((chances > 0) & (chances < 1)).all()
        assert len(chosen) < 4 or chances.mean() == pytest.approx(chosen.mean(), abs=0.3)
    assert 0 < model.of_pairs(cells, np.array([0]), np.array([-1]), **WHOLE)[0] < 1
