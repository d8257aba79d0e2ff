"""The model of who rates what, on a dense 0/1 table of users x items."""

import numpy as np


def user_weights(chosen):
    return np.maximum(chosen.sum(axis=1), 1) ** -0.8


def gram(chosen):
    return chosen.T * user_weights(chosen) @ chosen


def user_sums(chosen, basis):
    return chosen @ basis[:-1], chosen.sum(axis=1)


def pair_scores(chosen, basis, strengths, item_tails, fitted):
    """For every pair, as an array of users x items."""

    def amplified(tails):
        return strengths / (strengths - (1.3 * tails).clip(0, 0.9 * strengths[-1])[:, None])

    sums, counts = user_sums(chosen, basis)
    weights, own = user_weights(chosen), chosen[:, :, None]
    users, items = sums[:, None] - own * basis[:-1], basis[:-1]
    if fitted:
        leverages = weights * (sums**2 / strengths).sum(axis=1)
        user_tails = weights * (counts - (sums**2).sum(axis=1)) / (1 - leverages).clip(0.05)
        users = sums[:, None] - own * amplified(user_tails)[:, None] * items
        parts = (weights[:, None] * sums / strengths)[:, None]
        items = items - own * amplified(item_tails[:-1]) * parts
    return (users * items) @ (1 - strengths[-1] / strengths)
