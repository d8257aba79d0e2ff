"""A small network that weighs a pair's inputs, and its fit to held-out choices."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

N_HIDDEN = 8  # as in cpp/choices/scores.hpp
_PRECISION = 10.0  # of the normal prior on each weight of the whitened inputs
_LEAST_VARIANCE = 0.1  # of the inputs in any direction, so that whitening blows up no constant


class Examples(NamedTuple):
    """A weighted sample of pairs that were open to be chosen."""

    inputs: np.ndarray  # inputs x pairs
    chosen: np.ndarray
    weights: np.ndarray
    exposures: np.ndarray  # the user's held-out choices, over those that were left


@dataclass(frozen=True, eq=False)
class Network:
    """With z = compress(inputs / scales) and a 1 at its end, the log odds of a choice are

    layers[0] . z + sum over h of outputs[h] softsign(layers[1 + h] . z).
    """

    scales: np.ndarray
    layers: np.ndarray
    outputs: np.ndarray

    @classmethod
    def linear(cls, scales: np.ndarray, powers: np.ndarray, level: float) -> "Network":
        """The odds are exp(level) times each 1 + input / scale to its power."""
        layers = np.zeros((N_HIDDEN + 1, len(scales) + 1), np.float32)
        layers[0] = np.append(np.log(2) * powers, level)
        return cls(scales.astype(np.float32), layers, np.zeros(N_HIDDEN, np.float32))

    def probabilities(self, inputs: np.ndarray) -> np.ndarray:
        # Not a BLAS product, whose rounding depends on a pair's place in the batch.
        sums = np.zeros((len(self.layers), inputs.shape[1]))
        for weights, values in zip(self.layers.T, self._features(inputs), strict=True):
            sums += weights[:, None] * values
        units = sums[1:] / (1 + np.abs(sums[1:]))
        return expit(sums[0] + sum(w * unit for w, unit in zip(self.outputs, units, strict=True)))

    def fit(self, examples: Examples, n_steps: int, rng: np.random.Generator) -> "Network":
        """Maximum a posteriori by L-BFGS, with a prior that is centred on this linear network.

        The odds of meeting a held-out choice grow in step with the exposure. So its logarithm is an
        offset, and the fitted odds are for as many choices as the history has.
        """
        chosen = examples.chosen
        if chosen.all() or not chosen.any():
            return self
        features = self._features(examples.inputs)
        whitening = _whitening(features)
        z, signs = whitening.astype(np.float32) @ features, np.where(chosen, -1, 1).astype("f")
        weights, offsets = examples.weights.astype("f"), np.log(examples.exposures).astype("f")
        prior = np.linalg.solve(whitening.T, self.layers.T).T
        prior[0, -1] += np.log(weights[chosen].sum() / (weights @ np.exp(prior[0] @ z + offsets)))
        centre = np.append(prior, self.outputs)

        def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
            layers, outputs = np.split(point.astype(np.float32), [prior.size])
            sums = layers.reshape(prior.shape) @ z
            damping = 1 / (1 + np.abs(sums[1:]))
            units = sums[1:] * damping
            margins = signs * (sums[0] + outputs @ units + offsets)  # of what did not happen
            tails = np.exp(-np.abs(margins))
            misfit = np.sum(weights * (np.maximum(margins, 0) + np.log1p(tails)), dtype=float)
            sums[0] = slopes = weights * signs * np.where(margins > 0, 1, tails) / (1 + tails)
            np.multiply(np.square(damping, out=damping), slopes, out=sums[1:])
            of_layers = np.append(1, outputs)[:, None] * (sums @ z.T)
            away = point - centre
            gradient = np.append(of_layers, units @ slopes) + _PRECISION * away
            return misfit + _PRECISION * away @ away / 2, gradient

        start = centre.copy()
        start[len(z) : prior.size] = rng.normal(0, len(z) ** -0.5, prior.size - len(z))
        options = {"maxiter": n_steps, "maxcor": 20, "ftol": 1e-6}
        point = minimize(loss, start, jac=True, method="L-BFGS-B", options=options).x
        layers = point[: prior.size].reshape(prior.shape) @ whitening
        return Network(self.scales, layers.astype("f"), point[prior.size :].astype("f"))

    def _features(self, inputs: np.ndarray) -> np.ndarray:
        features = np.ones((len(inputs) + 1, inputs.shape[1]), np.float32)
        features[:-1] = compress(inputs * (1 / self.scales)[:, None])
        return features


def compress(x: np.ndarray) -> np.ndarray:
    """sign(x) log2(1 + |x|), made straight between the powers of two, which is far cheaper."""
    mantissas, exponents = np.frexp(1 + np.abs(x))
    return np.copysign(exponents.astype(x.dtype) + 2 * mantissas - 2, x)


def scales_of(inputs: np.ndarray) -> np.ndarray:
    """Half of each input's median size where it is not 0. Its logarithm takes over from there."""
    sizes = [np.abs(row[row != 0]) for row in inputs]
    return np.array([np.median(size) / 2 if len(size) else 1 for size in sizes]).clip(1e-12)


def _whitening(features: np.ndarray) -> np.ndarray:
    """The matrix that centres and decorrelates the features, and keeps their last row of 1s."""
    inputs = features[:-1].astype(float)
    covariance = np.cov(inputs, bias=True) + _LEAST_VARIANCE * np.eye(len(inputs))
    whitening = np.eye(len(features))
    whitening[:-1, :-1] = np.linalg.inv(np.linalg.cholesky(covariance))
    whitening[:-1, -1] = -whitening[:-1, :-1] @ inputs.mean(axis=1)
    return whitening
