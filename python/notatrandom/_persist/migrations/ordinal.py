"""`OrdinalFactors`.

Format 1 held whole samples of the chains, along the last axis of each array. They become exact
draws, which predict the training users as before, and a low-rank approximation for all else.
"""

import numpy as np

from ..state import Part
from .step import Step

_POWER_STEPS = 4


def _ordinal_factors(saved: Part, version: int) -> None:
    samples = saved.pop("_samples", None)
    saved["_draws"] = []
    if version == 1:
        saved.update(tilt="off", _user_features=None, _item_features=None)
    if samples is None:
        return
    users = saved["_user_states"]
    if users is None:  # saved without them
        _, size, n_samples = samples["items"].shape
        users = np.empty((0, size + 1, n_samples), np.float32)
    counts = np.bincount(saved["_cells"]["items"], minlength=len(samples["items"]))
    saved["_posterior"], saved["_user_states"] = _low_rank(samples, users, counts + 1.0)
    for s in range(users.shape[2] if len(users) else 0):
        saved["_draws"].append(
            Part(
                users=_rows(users[:, :-1, s], 0, users[:, -1, s] ** -2),
                items=_rows(samples["items"][..., s], 0, 0),
                cuts=samples["cuts"][:, s].copy(),
            )
        )


def _low_rank(samples: Part, users: np.ndarray, weights: np.ndarray) -> tuple[Part, Part]:
    """The posterior and its users. `weights` are the items', and the last item is the unknown one.

    Factors rotate between samples, so each sample is projected on one basis for the items.
    """
    items, cuts = samples["items"].astype(float), samples["cuts"]
    coefficients, variances = samples["user_coefficients"], 1 / samples["user_precisions"]
    n_items, size, n_samples = items.shape
    weights = weights / weights.sum()
    # The origin of the latent scale drifts, and so does the items' share of it.
    item_origins = weights @ items[:, 0]
    items[:, 0] -= item_origins
    user_origins = cuts.mean(axis=0) - cuts.mean() - item_origins

    second_moments = (variances + np.sum(coefficients**2, axis=0))[1:]
    basis = _basis(items[:, 1:] * np.sqrt(second_moments), weights, min(3 * (size - 1), n_items))
    turns = np.zeros((size, 1 + basis.shape[1], n_samples))  # from a user's vector to the new one
    turns[0, 0], turns[1:, 1:] = 1, np.einsum("iks,ir->krs", items[:, 1:], basis * weights[:, None])
    item_means = np.column_stack([items[:, 0].mean(axis=1), basis])
    item_variances = items[:, 0].var(axis=1)
    user_means, user_squares = np.zeros((len(users), turns.shape[1])), np.zeros(len(users))
    design = np.column_stack([np.ones(n_items), basis])
    of_items = design.T @ (design * weights[:, None])
    for s in range(n_samples):
        missed = items[:, 1:, s] - basis @ turns[1:, 1:, s].T
        item_variances += missed**2 @ second_moments[:, s] / n_samples
        vectors = users[:, :-1, s] @ turns[..., s]
        vectors[:, 0] -= user_origins[s]
        user_means += vectors / n_samples
        user_squares += np.sum(vectors @ of_items * vectors, axis=1) / n_samples
    user_variances = user_squares - np.sum(user_means @ of_items * user_means, axis=1)

    slopes = np.einsum("pks,krs->pr", coefficients, turns) / n_samples
    slopes[0, 0] -= user_origins.mean()
    covariance = np.einsum("krs,ks,kts->rt", turns, variances, turns) / n_samples
    of_users = covariance + slopes.T @ slopes
    of_users[0], of_users[:, 0] = (np.r_[1, slopes[0, 1:]],) * 2
    shape, scale = samples["noise_prior"].mean(axis=1, dtype=float)
    noise_count = max(2 * shape - 1, 1)
    noise = 2 * shape * scale / noise_count
    reach = np.r_[1, np.full(basis.shape[1], np.sqrt(noise))]  # today's prior scales with the noise
    centre = weights @ item_means
    item_covariance = (item_means - centre).T @ ((item_means - centre) * weights[:, None])
    item_covariance[0, 0] += weights @ item_variances
    posterior = Part(
        items=_rows(item_means, item_variances, 0),
        cuts=cuts.mean(axis=1),
        shift=0.0,
        user_prior=_prior(
            slopes / reach, covariance / np.outer(reach, reach), of_items, noise, noise_count
        ),
        item_prior=_prior(np.empty((0, len(centre))), item_covariance, of_users),
        new_item_prior=_prior(centre[None], item_covariance, of_users),
        is_new=np.arange(n_items) == n_items - 1,
    )
    user_noise = np.exp(-2 * np.log(users[:, -1]).mean(axis=1))
    return posterior, _rows(user_means, user_variances.clip(0), user_noise)


def _basis(factors: np.ndarray, weights: np.ndarray, rank: int) -> np.ndarray:
    """The leading directions of all the samples' factors, orthonormal under the weights."""
    roots = np.sqrt(weights)[:, None]
    stacked = factors.reshape(len(factors), -1) * roots
    rank = min(rank, stacked.shape[1])
    basis = np.random.default_rng(0).normal(size=(len(stacked), rank))
    for _ in range(_POWER_STEPS):
        basis = np.linalg.svd(stacked @ (stacked.T @ basis), full_matrices=False)[0]
    return basis / roots


def _rows(means: np.ndarray, variances: np.ndarray | float, noise: np.ndarray | float) -> Part:
    return Part(
        means=np.ascontiguousarray(means, np.float32),
        variances=np.full(len(means), variances, np.float32),
        noise=np.full(len(means), noise, np.float32),
    )


def _prior(
    coefficients: np.ndarray,
    covariance: np.ndarray,
    moments: np.ndarray,
    noise: float = 0.0,
    noise_count: float = 0.0,
) -> Part:
    return Part(
        coefficients=coefficients,
        covariance=covariance,
        moments=moments,
        noise=float(noise),
        noise_count=float(noise_count),
    )


STEPS: dict[str, Step] = {"OrdinalFactors": _ordinal_factors}
