"""How strongly a column's own value bears on its being missing, with no instrument named.

Let logit P(missing | y, x) = a + s score(y) + delta'x, and let the score have the slopes beta on x
in the known rows. A logistic regression of being missing on x alone then has the slopes
gamma = s beta + delta. The data fix gamma and beta, and so delta for each s. If few columns act
directly, the true s is the one that makes most of delta zero, as with the valid instruments of
Mendelian randomisation. Spike-and-slab priors on s and on each delta turn that into a posterior.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from .gaussian import regression_fill
from .glm import fit_glm

# In log odds of being missing, for each standard deviation of the normal score.
STRENGTHS = np.arange(-60, 61) / 20
_AT_RANDOM = len(STRENGTHS) // 2

# Prior standard deviations, in log odds for each standard deviation. The spike has a width so that
# a long table does not read every small departure from linearity as a direct effect.
_STRENGTH_SD, _SLAB_SD, _SPIKE_SD = 1.0, 0.5, 0.02

_MOST_PREDICTORS = 10  # all their subsets are summed over
_ROWS_PER_PREDICTOR = 5  # of the rarer outcome, for the normal approximation of the slopes
_FARTHEST = 5.0  # in standard deviations, so that no outlier sets a slope
_N_KNOTS = 129


@dataclass(frozen=True, eq=False)
class SelfMasking:
    """The posterior `probabilities` of `STRENGTHS`, and the normal `scores` of some `knots`.

    `mean_shifts` is how far each strength moves the column's mean from its value at random.
    `residual_sd` is that of the scores, given the predictors.
    """

    probabilities: np.ndarray
    mean_shifts: np.ndarray
    knots: np.ndarray
    scores: np.ndarray
    residual_sd: float

    @classmethod
    def fit(cls, values: np.ndarray, predictors: np.ndarray) -> "SelfMasking":
        """`predictors` is rows x features, on a unit scale, with NaN where they are missing."""
        known = ~np.isnan(values)
        knots, scores = _normal_scores(values[known])
        score = np.interp(values[known], knots, scores)
        rarer = min(len(score), len(values) - len(score))
        size = min(_MOST_PREDICTORS, rarer // _ROWS_PER_PREDICTOR)
        predictors = np.clip(predictors, -_FARTHEST, _FARTHEST)
        chosen = regression_fill(predictors[:, _screen(predictors, known, score, size)])
        design = np.column_stack([np.ones(len(values)), chosen])
        gamma, gamma_covariance = fit_glm(design, ~known, np.ones(len(known)), "logistic")
        beta, beta_covariance = _least_squares(design[known], score)

        # The mean score of the tilted distribution stands in for s. For a normal score they are
        # equal, and for two levels it makes gamma = s beta + delta hold to first order.
        tilts = _tilted_means(score, score, np.ones(len(score)))[:, None]
        evidence = _log_evidence(
            gamma[1:] - tilts * beta[1:],
            gamma_covariance[1:, 1:] + tilts[..., None] ** 2 * beta_covariance[1:, 1:],
        )
        prior = special.softmax(-0.5 * (STRENGTHS / _STRENGTH_SD) ** 2)
        prior[_AT_RANDOM] += 1

        likeness = special.expit(design[known] @ gamma)  # to the rows that lack the value
        residuals = score - design[known] @ beta
        means = _tilted_means(values[known], residuals, likeness)
        shifts = np.mean(~known) * (means - means[_AT_RANDOM])
        posterior = special.softmax(np.log(prior) + evidence)
        return cls(posterior, shifts, knots, scores, float(residuals.std()))

    def score(self, values: np.ndarray) -> np.ndarray:
        return np.interp(values, self.knots, self.scores)

    def draw_strength(self, rng: np.random.Generator) -> float:
        return float(rng.choice(STRENGTHS, p=self.probabilities))

    def tilted_means(self, means: np.ndarray) -> np.ndarray:
        """The means of missing values, from those of known values with the same predictors."""
        errors = self.residual_sd * special.ndtri((np.arange(_N_KNOTS) + 0.5) / _N_KNOTS)
        scores = np.linspace(self.scores[0], self.scores[-1], _N_KNOTS)[:, None] + errors
        values = np.interp(scores, self.scores, self.knots)
        weights = self.probabilities @ special.softmax(np.outer(STRENGTHS, errors), axis=1)
        return means + np.interp(means, values.mean(axis=1), values @ weights - values.mean(axis=1))

    def tilted_shares(self, shares: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """The same for rows x levels of probabilities."""
        tilts = np.exp(np.outer(STRENGTHS, self.score(levels)))
        return shares * (self.probabilities / (shares @ tilts.T) @ tilts)

    def summary(self) -> dict[str, float]:
        """P(s != 0), and the mean and the 95% interval of the strength and of the mean's shift."""
        found = {"probability": float(1 - self.probabilities[_AT_RANDOM])}
        for name, outcomes in {"strength": STRENGTHS, "mean_shift": self.mean_shifts}.items():
            order = np.argsort(outcomes)
            ends = outcomes[order[self.probabilities[order].cumsum().searchsorted([0.025, 0.975])]]
            found[name] = float(self.probabilities @ outcomes)
            found[f"{name}_lower"], found[f"{name}_upper"] = ends.tolist()
        return found


def _normal_scores(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Some of the values, and the standardised normal quantiles of their mid-ranks.

    A tilt that is linear in these stays finite however skewed the column is.
    """
    ordered = np.sort(values)
    reach = -special.ndtri(0.5 / len(values))
    shares = special.ndtr(np.linspace(-reach, reach, _N_KNOTS))
    knots = np.unique(ordered[(shares * len(values)).astype(np.intp)])
    ranks = np.searchsorted(ordered, knots, "left") + np.searchsorted(ordered, knots, "right")
    scores = special.ndtri(ranks / (2 * len(values)))
    own = np.interp(values, knots, scores)
    return knots, (scores - own.mean()) / (own.std() or 1.0)


def _screen(predictors: np.ndarray, known: np.ndarray, score: np.ndarray, size: int) -> list[int]:
    """Forward selection, by the sum of the squared t-ratios for the score and for being known."""
    filled = np.nan_to_num(predictors)
    targets = [score - score.mean(), known - known.mean()]
    designs = [part - part.mean(axis=0) for part in (filled[known], filled)]
    # Among many predictors, a chosen one must beat what the best reaches by chance 1 time in 20.
    width = predictors.shape[1]
    least = 2 * np.log(20 * width) if width > _MOST_PREDICTORS else 0
    chosen: list[int] = []
    for _ in range(size):
        lengths = [np.einsum("nj,nj->j", design, design) for design in designs]
        is_new = [size > 1e-6 * len(X) for X, size in zip(designs, lengths, strict=True)]
        if not is_new[1].any():
            break
        gains: Any = sum(
            (target @ design) ** 2 / np.where(new, length, np.inf) / max(target.var(), 1e-12)
            for target, design, length, new in zip(targets, designs, lengths, is_new, strict=True)
        )
        best = int(np.where(is_new[1], gains, -1).argmax())
        if gains[best] < least:
            break
        chosen.append(best)
        for target, design, length, new in zip(targets, designs, lengths, is_new, strict=True):
            if new[best]:
                axis = design[:, best] / np.sqrt(length[best])
                target -= axis * (axis @ target)
                design -= np.outer(axis, axis @ design)
    return chosen


def _least_squares(design: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Slopes and their sandwich covariance."""
    solver = np.linalg.pinv(design.T @ design, 1e-10, hermitian=True) @ design.T
    slopes = solver @ target
    influence = solver * (target - design @ slopes)
    return slopes, influence @ influence.T * len(target) / max(len(target) - len(slopes), 1)


def _tilted_means(values: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The mean of the values under weights * exp(s scores), for each strength s."""
    terms, sums = np.column_stack([weights * values, weights]), np.empty((len(STRENGTHS), 2))
    tilts, step = np.exp(STRENGTHS[0] * scores), np.exp((STRENGTHS[1] - STRENGTHS[0]) * scores)
    for row in sums:
        row[:] = tilts @ terms
        tilts *= step
    return sums[:, 0] / sums[:, 1]


def _log_evidence(deltas: np.ndarray, covariances: np.ndarray) -> np.ndarray:
    """For each strength, the log density of the estimated delta under its spike-and-slab prior.

    Gaussian elimination takes one coordinate at a time, in the spike and in the slab, so that all
    subsets share their work. Every number of direct effects is equally likely beforehand.
    """
    n_predictors = deltas.shape[1]
    rests, blocks = deltas[:, None], covariances[:, None]
    log_densities, n_direct = np.zeros((len(deltas), 1)), np.zeros(1)
    for _ in range(n_predictors):
        variances = np.hstack([blocks[..., 0, 0] + sd**2 for sd in (_SPIKE_SD, _SLAB_SD)])
        rests, blocks, log_densities = (np.hstack([x, x]) for x in (rests, blocks, log_densities))
        n_direct = np.r_[n_direct, n_direct + 1]
        log_densities -= 0.5 * (np.log(variances) + rests[..., 0] ** 2 / variances)
        gains = blocks[..., 1:, 0] / variances[..., None]
        rests = rests[..., 1:] - gains * rests[..., :1]
        blocks = blocks[..., 1:, 1:] - gains[..., None] * blocks[..., None, 0, 1:]
    log_priors = special.betaln(1 + n_direct, 1 + n_predictors - n_direct)
    return special.logsumexp(log_densities + log_priors, axis=1)
