"""Ratings with a known selection effect."""

from collections.abc import Sequence
from numbers import Real

import numpy as np
from scipy.special import expit, logit, ndtri

from .._base.checks import Seed, check_integer, check_memory, check_number, draw_seed
from ._data import Ratings

_CELLS_PER_BLOCK = 2**20
_MOST_CELLS = 10**10


def simulate_ratings(
    n_users: int = 2000,
    n_items: int = 100,
    *,
    response_probabilities: Sequence[float] = (0.04, 0.06, 0.12, 0.25, 0.5),
    popularity_spread: float = 0.0,
    n_components: int = 5,
    noise: float = 0.7,
    random_per_user: int = 10,
    random_state: Seed = None,
) -> tuple[Ratings, Ratings]:
    """Simulate users who rate what they like.

    Users fall into groups with tastes of their own. Each has an opinion of every item, from 1 to V,
    and all V are about equally common.

    Parameters
    ----------
    n_users, n_items : int
    response_probabilities : sequence of V floats
        The chance that a user chooses to give an opinion of 1, 2, ... V.
    popularity_spread : float
        The standard deviation of an item effect that is added to those chances' log odds. At 0 the
        CPT-v model is true, and above it Logit-vd.
    n_components : int
        The number of groups.
    noise : float
        How far users stray from their group, where groups differ by about 1.
    random_per_user : int
        Each user is also asked about this many of the items that they did not choose.
    random_state : int, Generator, RandomState or None

    Returns
    -------
    chosen, random : Ratings
        The ratings that users chose to give, and those that they were asked for.

    Examples
    --------
    >>> import notatrandom as nar
    >>> chosen, random = nar.simulate_ratings(500, 40, random_state=0)
    >>> [round(float(part.to_frame()["rating"].mean()), 1) for part in (chosen, random)]
    [4.2, 2.7]
    """
    n_users, n_items = check_integer("n_users", n_users), check_integer("n_items", n_items)
    n_asked = min(check_integer("random_per_user", random_per_user, minimum=0), n_items)
    noise = check_number("noise", noise)
    listed = list(response_probabilities) if np.iterable(response_probabilities) else []
    mu = np.array([p if isinstance(p, Real) else np.nan for p in listed], dtype=float)
    if len(mu) < 2 or not ((mu >= 0) & (mu <= 1)).all():
        raise ValueError(
            "response_probabilities must give a chance from 0 to 1 for each of two or more values."
        )
    n_groups = check_integer("n_components", n_components)
    if n_users * n_items > _MOST_CELLS:
        raise ValueError(
            f"Every opinion is drawn, rated or not, so n_users x n_items is at most "
            f"{_MOST_CELLS:,}, not {n_users * n_items:,}. Lower one of them."
        )
    n_ratings = n_users * (n_items * mu.mean() + n_asked)
    check_memory(
        96 * (n_ratings + n_users + n_items) + 16 * n_groups * (n_items + 1),
        f"{n_ratings:,.0f} ratings of {n_items:,} items by {n_groups:,} groups",
        "Lower n_users, n_items or n_components.",
    )

    rng = np.random.default_rng(draw_seed(random_state))
    quality, generosity = rng.normal(0, 0.6, n_items), rng.normal(0, 0.3, (n_groups, 1))
    tastes = quality + generosity + rng.normal(0, 0.75, (n_groups, n_items))
    cuts = ndtri(np.arange(1, len(mu)) / len(mu)) * np.hypot(1, noise) + tastes.mean()
    popularity = rng.normal(0, check_number("popularity_spread", popularity_spread), n_items)

    chosen: list[np.ndarray] = []
    random: list[np.ndarray] = []
    size = max(1, _CELLS_PER_BLOCK // n_items)
    for first in range(0, n_users, size):
        liking = tastes[rng.integers(n_groups, size=min(size, n_users - first))]
        levels = np.searchsorted(cuts, rng.normal(liking, noise))
        rated = rng.random(levels.shape) < expit(logit(mu)[levels] + popularity)
        queue = np.argsort(rng.random(levels.shape) + rated, axis=1)  # the unchosen come first
        asked = np.zeros_like(rated)
        np.put_along_axis(asked, queue[:, :n_asked], True, axis=1)
        for found, mask in ((chosen, rated), (random, asked & ~rated)):
            users, items = np.nonzero(mask)
            found.append(np.stack([users + first, items, levels[mask] + 1]))

    def gathered(blocks: list[np.ndarray]) -> Ratings:
        columns = dict(zip(("user", "item", "rating"), np.concatenate(blocks, axis=1), strict=True))
        scale = range(1, len(mu) + 1)
        return Ratings(columns, scale=scale, users=range(n_users), items=range(n_items))

    return gathered(chosen), gathered(random)
