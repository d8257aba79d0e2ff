"""The model behind the lists, on a table of times: users x items, and NaN if not chosen."""

import numpy as np
from scipy.special import expit


def cooccurrences(chosen):
    return np.triu(chosen.T.astype(int) @ chosen)


def ages(row):
    """Each chosen item's number of later ones, and of tied ones with itself."""
    times = row[~np.isnan(row)]
    return (times > times[:, None]).sum(axis=1), (times == times[:, None]).sum(axis=1)


def transitions(times):
    """The weights of "a, then b", for histories that fit within the window."""
    after = np.zeros((times.shape[1],) * 2)
    for row in times:
        items, (later, tied) = np.flatnonzero(~np.isnan(row)), ages(row)
        lead = np.subtract.outer(*[later + (tied - 1) / 2] * 2)
        distances = np.maximum(np.abs(lead), np.add.outer(tied + 1, tied + 1) / 6).clip(1)
        after[np.ix_(items, items)] += (1 + np.sign(lead)) / 2 * distances**-0.7
    np.fill_diagonal(after, 0)
    return after


def ease(chosen, penalty):
    precision = np.linalg.inv(chosen.T.astype(float) @ chosen + penalty * np.eye(chosen.shape[1]))
    return np.eye(len(precision)) - precision / precision.diagonal()


def dense(links):
    """values x items x items."""
    n_items = len(links.offsets) - 1
    tables = np.zeros((links.values.shape[1], n_items, n_items))
    tables[:, np.repeat(np.arange(n_items), np.diff(links.offsets)), links.items] = links.values.T
    return tables


def inputs(times, catalogue):
    """inputs x users x items."""
    chosen, relations, popularity = ~np.isnan(times), catalogue.relations, catalogue.popularity
    many, recent = np.zeros((2, *times.shape))
    for user, row in enumerate(times):
        later, tied = ages(row)
        many[user, chosen[user]] = later < 64
        recent[user, chosen[user]] = (later < 16) / (1 + later + (tied - 1) / 2)
    even, many, recent = (x / x.sum(axis=1, keepdims=True) for x in (chosen, many, recent))
    hat = relations.embedding.astype(float) @ relations.embedding.T.astype(float)
    links = np.concatenate([dense(relations.weights), dense(relations.transitions)])
    planes = [even @ hat / (1 - hat.diagonal()), *(many @ links[:3])]
    planes += [popularity.counts, chosen.sum(axis=1, keepdims=True)]
    if catalogue.timed:
        idle = (popularity.now - np.nanmax(times, axis=1, keepdims=True)).clip(0)
        planes += [*(recent @ links), popularity.trends * 0.5 ** (idle / popularity.half_life)]
    return np.array(np.broadcast_arrays(*planes))


def probabilities(times, catalogue, network):
    x = inputs(times, catalogue).T / network.scales
    z = np.sign(x) * np.interp(1 + np.abs(x), 2.0 ** np.arange(60), np.arange(60))
    sums = z @ network.layers[:, :-1].T + network.layers[:, -1]
    return expit(sums[..., 0] + sums[..., 1:] / (1 + np.abs(sums[..., 1:])) @ network.outputs).T
