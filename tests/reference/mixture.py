"""The multinomial mixture with selection, on dense tables, straight from the formulas."""

import itertools

import numpy as np
from scipy.special import logsumexp

UNRATED, CHOSEN, WITHHELD, RANDOM = range(4)


def cell_joint(kinds, values, beta, mu):
    """P(value, what we saw | component) as (users, items, levels, components).

    `beta` is (items, levels, components). `mu` is (items, levels), or None to ignore selection.
    """
    known = np.isin(kinds, (CHOSEN, RANDOM))[..., None]
    possible = ~known | (values[..., None] == np.arange(beta.shape[1]))
    rated = np.isin(kinds, (CHOSEN, WITHHELD))[..., None]
    selection = 1.0 if mu is None else np.where(rated, mu, 1 - mu)
    return (possible * selection)[..., None] * beta


def posteriors(kinds, values, theta, beta, mu, complete=True):
    """The responsibilities, and each user's log-likelihood."""
    logs = np.log(cell_joint(kinds, values, beta, mu).sum(axis=2))
    if not complete:
        logs[kinds == UNRATED] = 0
    joint = np.log(theta) + logs.sum(axis=1)
    totals = logsumexp(joint, axis=1)
    return np.exp(joint - totals[:, None]), totals


def em_step(kinds, values, theta, beta, mu, prior):
    """The log-likelihood, the summed responsibilities, new beta, and chosen and unchosen counts."""
    q, totals = posteriors(kinds, values, theta, beta, mu)
    joint = cell_joint(kinds, values, beta, mu)
    expected = q[:, None, None, :] * joint / joint.sum(axis=2, keepdims=True)
    if mu is None:
        expected[np.isin(kinds, (UNRATED, WITHHELD))] = 0
    counts = expected.sum(axis=0) + prior
    rated = np.isin(kinds, (CHOSEN, WITHHELD))
    chosen, unchosen = (np.einsum("nd,ndvk->dv", mask, expected) for mask in (rated, ~rated))
    return totals.sum(), q.sum(axis=0), counts / counts.sum(axis=1, keepdims=True), chosen, unchosen


def enumerate_cell(kinds, values, item, theta, beta, mu, complete=True):
    """P(value, rated or not | one user's other cells) as (2, levels), over every full row."""
    n_items, n_levels, _ = beta.shape
    table = np.zeros((2, n_levels))
    for row in itertools.product(range(n_levels), repeat=n_items):
        chance = theta @ beta[np.arange(n_items), row].prod(axis=0)
        for other in set(range(n_items)) - {item}:
            if kinds[other] in (CHOSEN, RANDOM) and row[other] != values[other]:
                chance = 0
            elif kinds[other] in (CHOSEN, WITHHELD):
                chance *= mu[other, row[other]]
            elif kinds[other] == RANDOM or complete:
                chance *= 1 - mu[other, row[other]]
        table[:, row[item]] += chance * np.array([1 - mu[item, row[item]], mu[item, row[item]]])
    return table / table.sum()


def margins(kinds, values, n_levels):
    """The chosen and the random cells as (items, levels), and the withheld ones by item."""
    at_level = values[..., None] == np.arange(n_levels)
    chosen, random = ((at_level & (kinds == kind)[..., None]).sum(0) for kind in (CHOSEN, RANDOM))
    return chosen, random, (kinds == WITHHELD).sum(axis=0)


def repaired(beta, safe):
    floored = np.maximum(beta, safe / 10)
    return floored / floored.sum(axis=1, keepdims=True)
