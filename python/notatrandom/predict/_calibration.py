"""Correcting and pooling probabilities, by their log loss on held-out rows."""

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import log_softmax

# One confident mistake should not decide between two fits, or overrule a blend.
LOG_FLOOR = float(np.log(1e-6))

_CONFIDENCE_RANGE = np.log([1e-3, 3.0])
# The precisions of Gaussian priors: on each weight's distance from their mean, on their sum's
# distance from 1, and on each class's offset.
_EVENNESS, _UNIT_SUM, _NO_OFFSET = 15.0, 50.0, 50.0


def log_loss(log_proba: np.ndarray, y: np.ndarray) -> float:
    return float(-np.maximum(log_proba[np.arange(len(y)), y], LOG_FLOOR).mean())


def tempered(log_proba: np.ndarray, confidence: float, log_prior: np.ndarray) -> np.ndarray:
    """Probabilities whose evidence against the prior is multiplied by `confidence`."""
    scores = log_prior + confidence * (log_proba - log_prior)
    return np.maximum(log_softmax(scores, axis=1), LOG_FLOOR)


def best_confidence(log_proba: np.ndarray, y: np.ndarray, log_prior: np.ndarray) -> float:
    def objective(log_confidence: float) -> float:
        loss = log_loss(tempered(log_proba, np.exp(log_confidence), log_prior), y)
        return len(y) * loss + log_confidence**2

    found = minimize_scalar(objective, bounds=_CONFIDENCE_RANGE, options={"xatol": 0.05})
    return float(np.exp(found.x))


def pooling_objective(
    point: np.ndarray, log_probas: np.ndarray, y: np.ndarray
) -> tuple[float, np.ndarray]:
    """The penalised log loss of a weighted sum of log probabilities, and its gradient.

    `log_probas` is members x rows x classes; `point` holds the weights, then the classes' offsets.
    """
    weights, offsets = np.split(point, [len(log_probas)])
    pooled = log_softmax(np.tensordot(weights, log_probas, 1) + offsets, axis=1)
    errors = np.exp(pooled)
    errors[np.arange(len(y)), y] -= 1
    uneven, excess = weights - weights.mean(), weights.sum() - 1
    penalty = _EVENNESS * uneven @ uneven + _UNIT_SUM * excess**2 + _NO_OFFSET * offsets @ offsets
    by_weights = np.tensordot(log_probas, errors, 2) + _EVENNESS * uneven + _UNIT_SUM * excess
    gradient = np.concatenate([by_weights, errors.sum(axis=0) + _NO_OFFSET * offsets])
    return penalty / 2 - pooled[np.arange(len(y)), y].sum(), gradient


def pooling_weights(log_probas: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Weights of at least 0, and offsets. Few rows leave the weights nearly even."""
    n_members, _, n_classes = log_probas.shape
    found = minimize(
        pooling_objective,
        np.concatenate([np.full(n_members, 1 / n_members), np.zeros(n_classes)]),
        args=(log_probas, y),
        jac=True,
        method="L-BFGS-B",
        bounds=[(0, None)] * n_members + [(None, None)] * n_classes,
    )
    return found.x[:n_members], found.x[n_members:]
