"""A conditional RBM by enumeration of every state, in the core's centred parameters."""

from itertools import product

import numpy as np
from scipy.special import logsumexp


def log_joint(parameters, items, unchosen):
    """log P(x, z) for a user with these cells, with an axis for each cell and a last one for z."""
    weights, hidden_bias, tilt = parameters
    weights = weights.reshape(-1, len(tilt), len(hidden_bias) + 1)
    states = hidden_states(len(hidden_bias)) - 0.5
    table = states @ hidden_bias
    states = np.c_[states, np.ones(len(states))]
    for item, tilted in zip(items, unchosen, strict=True):
        own = weights[item] if item >= 0 else 0
        table = table[..., None, :] + (own + weights[-1]) @ states.T + tilted * tilt[:, None]
    return table - logsumexp(table)


def hidden_states(n_hidden):
    return np.array(list(product([0.0, 1.0], repeat=n_hidden)))


def hidden_given_cells(parameters, items, levels, unchosen):
    joint = np.exp(log_joint(parameters, items, unchosen)[tuple(levels)])
    return joint @ hidden_states(len(parameters[1])) / joint.sum()


def last_cell_given_others(parameters, items, levels, unchosen):
    joint = np.exp(log_joint(parameters, items, unchosen)[tuple(levels)]).sum(axis=1)
    return joint / joint.sum()


def log_likelihood_gradient(parameters, items, levels, unchosen, step=1e-5):
    """By central differences, so that it shares no algebra with the core."""
    parameters = [array.astype(float) for array in parameters]
    gradients = [np.zeros_like(array) for array in parameters]
    for array, gradient in zip(parameters, gradients, strict=True):
        for index in np.ndindex(array.shape):
            centre = array[index]
            for sign in (1, -1):
                array[index] = centre + sign * step
                value = logsumexp(log_joint(parameters, items, unchosen)[tuple(levels)])
                gradient[index] += sign * value / (2 * step)
            array[index] = centre
    return gradients
