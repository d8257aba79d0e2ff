"""SQUAREM's arithmetic on three successive iterates."""

import numpy as np


def squared_motion(first, second, third):
    return [np.sum((second - first) ** 2), np.sum((third - 2 * second + first) ** 2)]


def extrapolate(first, second, third, step):
    return first + 2 * step * (second - first) + step**2 * (third - 2 * second + first)
