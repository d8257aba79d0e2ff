"""The ordinal factor model as a recipe for data, in plain NumPy."""

import numpy as np
from scipy.special import ndtr, ndtri

from notatrandom.ratings._ordinal._gibbs import Chain, Side


def draw_side(features, size, rng):
    precisions = rng.gamma(1.5, 1 / 0.1, size)
    relevance = rng.gamma(1.5, 1 / 0.5, (2, 4))
    kinds = np.minimum(np.arange(size), 1)
    coefficients = rng.normal(0, (relevance[kinds][:, features.groups].T * precisions) ** -0.5)
    vectors = rng.normal(features.values @ coefficients, precisions**-0.5)
    return Side(
        vectors.astype(np.float32), np.ascontiguousarray(coefficients), precisions, relevance
    )


def draw_prior(users, items, n_factors, n_levels, rng):
    shape, scale = rng.gamma(3, 1 / 0.4), rng.gamma(4, 1 / 4)
    tau = rng.gamma(shape, 1 / (shape * scale), len(users.values))
    user_side = draw_side(users, n_factors + 1, rng)
    user_side.vectors[:, 1:] /= np.sqrt(tau)[:, None]
    return Chain(
        user_side,
        draw_side(items, n_factors + 1, rng),
        tau.astype(np.float32),
        1.5 * ndtri(rng.dirichlet(np.full(n_levels, 2.0)).cumsum()[:-1]),
        np.array([shape, scale]),
        rng.normal(size=1),
    )


def scores(users, items):
    """For rows of (bias, factors) that go together."""
    return users[:, 0] + items[:, 0] + (users[:, 1:] * items[:, 1:]).sum(axis=1)


def draw_levels(chain, rows, columns, asked, rng):
    means = scores(chain.users.vectors[rows], chain.items.vectors[columns])
    noise = rng.standard_normal(len(rows)) / np.sqrt(chain.tau[rows])
    return np.searchsorted(chain.cuts, means + asked * chain.shift + noise)


def log_likelihoods(chain, rows, columns, asked, levels):
    """Summed by level."""
    means = scores(chain.users.vectors[rows], chain.items.vectors[columns]) + asked * chain.shift
    edges = np.r_[-np.inf, chain.cuts, np.inf]
    lower, upper = ((edges[levels + j] - means) * np.sqrt(chain.tau[rows]) for j in (0, 1))
    masses = np.where(lower > 0, ndtr(-lower) - ndtr(-upper), ndtr(upper) - ndtr(lower))
    return np.bincount(levels, np.log(masses), len(edges) - 1)


def item_means(chain, features, rows, columns, latent):
    """The conditional mean of each item's vector, given the users and the latent values."""
    users, prior = chain.users.vectors.astype(float), chain.items
    means = []
    for item, centre in enumerate(features.values @ prior.coefficients):
        own = rows[columns == item]
        x = np.column_stack([np.ones(len(own)), users[own, 1:]])
        weighted = x.T * chain.tau[own]
        pull = weighted @ (latent[columns == item] - users[own, 0]) + prior.precisions * centre
        means.append(np.linalg.solve(weighted @ x + np.diag(prior.precisions), pull))
    return np.array(means)
