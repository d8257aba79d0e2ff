"""The moment conditions of the tilt, in plain NumPy."""

import numpy as np


def moments(cells, users, items, odds, basis, affinity_weight):
    """`users` and `items` are each (log odds, slopes), with a row for each slot."""
    own = users[1][cells.user_slots] + items[1][cells.item_slots]
    own[:, -1] = cells.affinities
    g = users[0][cells.user_slots] + items[0][cells.item_slots] + affinity_weight * own[:, -1]
    against = odds * np.exp(-g)[:, None]
    first, second = (np.sum(cells.predicted * against**power, axis=1) for power in (1, 2))
    n_shapes = basis.shape[1]
    expected = cells.predicted * against @ basis / first[:, None]
    instruments = np.hstack([expected, own[:, n_shapes:]]) / (1 + second / first)[:, None]
    rated = cells.levels >= 0
    residuals = np.where(rated, against[np.arange(len(g)), cells.levels], -1)
    terms = instruments * (cells.weights * residuals)[:, None]
    own[:, :n_shapes] += basis[cells.levels]
    owners = np.repeat(np.arange(len(cells.offsets) - 1), np.diff(cells.offsets))
    by_user = np.array([np.bincount(owners, column) for column in terms.T])
    return {
        "sums": terms.sum(axis=0),
        "slopes": -terms[rated].T @ own[rated],
        "by_cell": terms.T @ terms,
        "by_user": by_user @ by_user.T,
    }
