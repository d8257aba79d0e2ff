"""The tilt's instruments, cell by cell. `levels` is users x items: -1 unrated, -2 not exposed."""

import numpy as np

NOISE, N_FACTORS = 0.6, 8
BASE = 0.5 * np.eye(N_FACTORS, 2)


def adjusted_outcomes(levels, outcomes):
    rated, n_items = levels >= 0, levels.shape[1]
    values = outcomes[levels] * rated[..., None]
    item_means = (values.sum(axis=0) - values) / (rated.sum(axis=0) - 1 + 5)[:, None]
    residuals = (values - item_means) * rated[..., None]
    sums, squares = np.zeros((n_items, len(outcomes), 2)), np.zeros((n_items, 2))
    for user, item in zip(*np.nonzero(rated), strict=True):
        others = np.delete(residuals[user], item, axis=0).sum(axis=0)
        adjusted = values[user, item] - others / (rated[user].sum() - 1 + 3)
        sums[item, levels[user, item]] += adjusted
        squares[item] += adjusted**2
    return sums.reshape(-1, 2), squares


def _factors(loadings, residuals):
    """The posterior mean and covariance, from some items' loadings and residuals."""
    gram = NOISE * np.eye(N_FACTORS) + np.einsum("dkj,dlj->kl", loadings, loadings)
    pull = np.einsum("dkj,dj->k", loadings, residuals)
    return np.linalg.solve(gram, pull), NOISE * np.linalg.inv(gram)


def tastes(levels, outcomes, held_out, start, n_iterations):
    """For the usable cells of the held-out users: their factors and contrasts, centred."""
    rated = levels >= 0
    counts = rated[~held_out].sum(axis=0)
    values = outcomes[levels] * rated[..., None]
    residuals = values - values[~held_out].sum(axis=0) / (counts + 5)[:, None]
    loadings = np.tile(BASE, (len(counts), 1, 1))
    loadings[counts > 0, :, 0] += start[counts > 0]
    for _ in range(n_iterations):
        grams = np.tile(15.0 * np.eye(N_FACTORS), (len(counts), 1, 1))
        pulls = np.tile(15 * BASE, (len(counts), 1, 1))
        for user in np.flatnonzero(~held_out & (rated.sum(axis=1) > 1)):
            own = rated[user]
            mean, covariance = _factors(loadings[own], residuals[user, own])
            grams[own] += covariance + np.outer(mean, mean)
            pulls[own] += mean[:, None] * residuals[user, own][:, None]
        loadings = np.linalg.solve(grams, pulls)
    odds = counts / ((levels[~held_out] == -1).sum(axis=0) + 1)
    users, contrasts = [], []
    for user, item in zip(*np.nonzero(rated & held_out[:, None]), strict=True):
        is_item, unrated = np.arange(len(counts)) == item, levels[user] == -1
        others, open_ = rated[user] & ~is_item, unrated | is_item
        if others.any() and counts[item] and odds[unrated].any():
            users.append(_factors(loadings[others], residuals[user, others])[0])
            usual = np.average(loadings[open_], axis=0, weights=odds[open_])
            contrasts.append((loadings[item] - usual).T.ravel())
    return users - np.mean(users, axis=0), contrasts - np.mean(contrasts, axis=0)


def item_chi_square(levels, outcomes, weights, centre, pseudo_counts):
    """The items' condition at one w, by a sum over every cell."""
    rated, unrated = levels >= 0, levels == -1
    n, exposed = rated.sum(axis=0), (levels > -2).sum(axis=0)
    values = outcomes[levels] * rated[..., None]
    residuals = (values - (values.sum(axis=0) - values) / (n + 4)[:, None]) * rated[..., None]
    generosity = (residuals.sum(axis=1)[:, None] - residuals) / (rated.sum(axis=1) + 2)[
        :, None, None
    ]
    adjusted = (values - generosity - centre) * rated[..., None]
    n_others = n - rated
    shares = (np.bincount(levels[rated]) + 0.5) * weights
    rates = n_others / (exposed - 1) - np.average(n / exposed, weights=n / (n + 3))
    untilting = (n_others * rates)[..., None] * (shares @ outcomes / shares.sum())
    instruments = adjusted.sum(axis=0) - adjusted - untilting
    instruments /= n_others[..., None] + pseudo_counts
    scale = (n_others > 0) / (1 + exposed * n.sum() / exposed.sum())
    of_rated, of_unrated = scale * rated * weights[levels], scale * unrated
    instruments -= np.einsum("nd,ndj->j", of_unrated, instruments) / of_unrated.sum()
    signed = of_rated - of_unrated * of_rated.sum() / of_unrated.sum()
    terms = np.einsum("nd,ndj->dj", signed, instruments)
    return terms.sum(axis=0) @ np.linalg.solve(terms.T @ terms, terms.sum(axis=0))
