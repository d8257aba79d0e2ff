"""The RBM's kernels against exact enumeration."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from scipy.stats import chisquare

from notatrandom._base.cells import RANDOM, WITHHELD, Cells
from tests.reference import rbm as exact

N_ITEMS, N_LEVELS = 4, 3
ITEMS, LEVELS, UNCHOSEN = [0, 1, 3], [2, 0, 1], [False, True, False]
CODES = np.array(LEVELS) + RANDOM * np.array(UNCHOSEN)


def parameters(n_hidden, n_items=N_ITEMS, n_levels=N_LEVELS, spread=0.9):
    rng = np.random.default_rng(0)
    shapes = ((n_items + 1) * n_levels, n_hidden + 1), n_hidden, n_levels
    return [rng.normal(0, spread, shape).astype(np.float32) for shape in shapes]


def copies(n_users, items=ITEMS, codes=CODES, n_items=N_ITEMS, n_levels=N_LEVELS):
    return Cells(
        np.arange(n_users + 1, dtype=np.int64) * len(items),
        np.tile(np.int32(items), n_users),
        np.tile(np.uint8(codes), n_users),
        n_items,
        n_levels,
    )


def trainer(core, cells, start, **changes):
    """Unless changed, an epoch adds the gradient's mean over the cells that it is summed over."""
    plain = {"cd_steps": 1, "momentum": 0, "weight_decay": 0, "roughness": 1, "damping": 1e-6}
    settings = core.rbm.Settings(**{"batch_size": cells.n_users, **plain, **changes})
    return core.rbm.Trainer(cells.native(), settings, *start)


def moves(after, before):
    after, before = (x.values() if isinstance(x, dict) else x for x in (after, before))
    return [new.astype(float) - old for new, old in zip(after, before, strict=True)]


@pytest.mark.parametrize("n_hidden", [1, 3, 8])
def test_conditionals_match_enumeration(core, n_hidden):
    model = parameters(n_hidden)
    predictor = core.rbm.Predictor(*model, 1)
    cells = copies(1, [0, 1, 2, 3], [*CODES[:2], WITHHELD, CODES[2]])
    hidden = predictor.infer_hidden(cells.native(), 1)
    assert_allclose(hidden[0], exact.hidden_given_cells(model, ITEMS, LEVELS, UNCHOSEN), atol=1e-6)
    for item, chosen in [(2, True), (2, False), (-1, False)]:
        expected = exact.last_cell_given_others(
            model, [*ITEMS, item], LEVELS, [*UNCHOSEN, not chosen]
        )
        assert_allclose(predictor.predict(hidden, [0], [item], chosen, 1)[0], expected, atol=1e-5)


def test_a_long_chain_gives_the_gradient_of_the_log_likelihood(core):
    start = parameters(3)
    expected = exact.log_likelihood_gradient(start, ITEMS, LEVELS, UNCHOSEN)
    expected[0][-N_LEVELS:] /= len(ITEMS)  # every cell has the shared weights

    def largest_error(cd_steps):
        after = trainer(core, copies(20_000), start, cd_steps=cd_steps).run_epoch(1, 0, 1)
        return max(np.abs(error).max() for error in moves(moves(after, start), expected))

    assert largest_error(40) < 0.012  # a standard error is at most 0.0035
    assert largest_error(1) > 0.03


@pytest.mark.parametrize(("n_hidden", "n_levels"), [(7, 2), (20, 5), (31, 11), (45, 5)])
def test_visible_units_are_drawn_from_their_conditional(core, n_hidden, n_levels):
    """Huge biases hold the hidden units still, and the visible biases' gradient counts draws."""
    n_users, n_items = 2000, 150
    start = parameters(n_hidden, n_items, n_levels, spread=0.15)
    start[1] = np.copysign(np.float32(1e3), start[1])
    unchosen = np.arange(n_items) % 3 == 0
    start[2] *= 5
    cells = copies(n_users, range(n_items), RANDOM * unchosen, n_items, n_levels)
    step = moves(trainer(core, cells, start).run_epoch(1, 0, 1), start)[0]
    counts = n_users * (np.eye(n_levels)[0] - step[:-n_levels, -1].reshape(n_items, n_levels))
    weights = start[0].astype(float).reshape(n_items + 1, n_levels, -1)
    logits = (weights[:-1] + weights[-1]) @ np.r_[np.sign(start[1]) / 2, 1]
    expected = n_users * softmax(logits + np.outer(unchosen, start[2]), axis=1)
    assert chisquare(counts.round().ravel(), expected.ravel(), ddof=n_items - 1).pvalue > 1e-3


def test_a_step_has_its_prior_damping_and_momentum(core):
    start, n_users = parameters(10), 50
    cells, own = copies(n_users), slice(-N_LEVELS)
    gradient = n_users * moves(trainer(core, cells, start).run_epoch(1, 7, 1), start)[0][own]
    full = trainer(core, cells, start, momentum=0.5, weight_decay=4, roughness=0.2, damping=6)
    first = full.run_epoch(0.3, 7, 1)

    line = np.array([-1, 0, 1]) / np.sqrt(2)
    covariance = 0.8 * np.outer(line, line) + 0.2 * np.eye(N_LEVELS)
    pull = np.kron(np.eye(N_ITEMS), covariance) @ gradient - 4 * start[0][own]
    pull[2 * N_LEVELS : 3 * N_LEVELS] = 0  # an item that the batch does not name stays as it is
    assert_allclose(moves(first, start)[0][own], 0.3 * pull / (n_users + 4 + 6), atol=1e-6)
    for coasted, step in zip(
        moves(full.run_epoch(0, 8, 1), first), moves(first, start), strict=True
    ):
        assert_allclose(coasted, step / 2, atol=1e-6)


@pytest.mark.parametrize("n_items", [60, 400, 4000])
def test_threads_do_not_change_a_bit(core, n_items):
    """The batches are large enough for five threads, and each size shares the work out its way."""
    rng = np.random.default_rng(0)
    known = rng.random((1000, n_items)) < np.linspace(60 / n_items, 0, n_items)
    codes = rng.integers(0, 5, known.sum()) + RANDOM * (rng.random(known.sum()) < 0.1)
    offsets = np.r_[0, known.sum(axis=1).cumsum()]
    cells = Cells(offsets, np.int32(known.nonzero()[1]), np.uint8(codes), n_items, 5)
    start = parameters(36, n_items, 5, spread=0.1)
    results = [
        trainer(core, cells, start, batch_size=500, momentum=0.8).run_epoch(0.1, 3, n_threads)
        for n_threads in (1, 2, 5)
    ]
    for result in results[1:]:
        for name, array in result.items():
            assert_array_equal(array, results[0][name])


def test_extreme_weights_still_give_distributions(core):
    predictor = core.rbm.Predictor(*parameters(100, spread=50), 1)
    hidden = predictor.infer_hidden(copies(1).native(), 1)
    probabilities = predictor.predict(hidden, [0] * 5, range(-1, 4), False, 1)
    assert (probabilities > 0).all()
    assert_allclose(probabilities.sum(axis=1), 1)


def test_arrays_that_do_not_fit_are_refused(core):
    weights, hidden_bias, tilt = start = parameters(3)
    predictor, hidden = core.rbm.Predictor(*start, 1), np.zeros((1, 3))
    for call in (
        lambda: core.rbm.Predictor(weights[1:], hidden_bias, tilt, 1),
        lambda: core.rbm.Predictor(weights, hidden_bias[1:], tilt, 1),
        lambda: core.rbm.Predictor(weights, hidden_bias, tilt[:0], 1),
        lambda: core.rbm.Predictor(np.zeros((200, 4)), hidden_bias, np.zeros(200), 1),
        lambda: predictor.infer_hidden(copies(1, n_items=5).native(), 1),
        lambda: predictor.infer_hidden(copies(1, n_levels=4).native(), 1),
        lambda: predictor.predict(hidden[:, 1:], [0], [0], True, 1),
        lambda: predictor.predict(hidden, [1], [0], True, 1),
        lambda: predictor.predict(hidden, [0], [N_ITEMS], True, 1),
        lambda: trainer(core, copies(1, codes=[0, WITHHELD, 0]), start),
        lambda: trainer(core, copies(1, items=[3, 1, 0]), start),
        lambda: trainer(core, copies(1), start, batch_size=0),
    ):
        with pytest.raises(ValueError, match=r"shape|range|withheld|ascend|positive"):
            call()
