"""The exact posterior of a Dirichlet process mixture on a tiny table, by enumeration.

A table holds the cells' codes, with UNRATED where none is stored. `phi` is (leans, items, levels).
"""

from functools import cache
from itertools import product

import numpy as np
from scipy.integrate import quad
from scipy.special import gammaln

from notatrandom._base.cells import RANDOM, WITHHELD, Cells

UNRATED = -1


def as_cells(table, n_levels):
    stored = table != UNRATED
    offsets = np.concatenate([[0], stored.sum(axis=1).cumsum()])
    items, codes = stored.nonzero()[1].astype(np.int32), table[stored].astype(np.uint8)
    return Cells(offsets, items, codes, table.shape[1], n_levels)


def partitions(n_users):
    """Labellings in which clusters are numbered as they first appear."""
    found = [(0,)]
    for _ in range(n_users - 1):
        found = [(*labels, k) for labels in found for k in range(max(labels) + 2)]
    return found


def canonical(labels):
    numbers = {}
    return tuple(numbers.setdefault(label, len(numbers)) for label in labels)


def value_weights(code, mu, n_levels):
    """P(what was seen of a cell | its value)."""
    rated, unrated = (np.ones(n_levels),) * 2 if mu is None else (mu, 1 - mu)
    if code in (UNRATED, WITHHELD):
        return unrated if code == UNRATED else rated
    return (unrated if code >= RANDOM else rated) * (np.arange(n_levels) == code % RANDOM)


def item_evidence(codes, phi, mu):
    """P(a cluster's cells of one item): Polya's urn, summed over all their values."""
    weights = [value_weights(code, mu, len(phi)) for code in codes]
    total = 0.0
    for values in product(*map(np.flatnonzero, weights)):
        urn, chance = phi.copy(), 1.0
        for weight, value in zip(weights, values, strict=True):
            chance *= weight[value] * urn[value] / urn.sum()
            urn[value] += 1
        total += chance
    return total


def partition_prior(sizes, concentration):
    """With no `concentration`, it is integrated over its Gamma(1, 1) prior."""

    def given(alpha):
        rising = gammaln(alpha + sum(sizes)) - gammaln(alpha)
        return alpha ** len(sizes) * np.exp(gammaln(sizes).sum() - rising)

    if concentration is not None:
        return given(concentration)
    return quad(lambda alpha: given(alpha) * np.exp(-alpha), 0, 60)[0]


def joint(table, phi, mu, concentration):
    """P(partition, table) for each partition."""

    @cache
    def evidence(members):
        columns = table[list(members)].T
        by_lean = [
            np.prod([item_evidence(*pair, mu) for pair in zip(columns, lean, strict=True)])
            for lean in phi
        ]
        return np.mean(by_lean)

    prior = cache(partition_prior)
    chances = {}
    for labels in partitions(len(table)):
        clusters = [tuple(np.flatnonzero(np.equal(labels, k))) for k in range(max(labels) + 1)]
        chances[labels] = prior(tuple(sorted(map(len, clusters))), concentration) * np.prod(
            [evidence(members) for members in clusters]
        )
    return chances


def predictive(table, user, item, phi, mu, concentration, given):
    """P(the cell's value | all the other cells, `given`)."""
    n_levels = phi.shape[2]
    chances = np.zeros(n_levels)
    for value in range(n_levels):
        for offset in {"rated": [0], "unrated": [RANDOM], "any": [0, RANDOM]}[given]:
            filled = table.copy()
            filled[user, item] = offset + value
            chances[value] += sum(joint(filled, phi, mu, concentration).values())
    return chances / chances.sum()
