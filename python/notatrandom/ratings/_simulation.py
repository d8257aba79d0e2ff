"""Ratings with a known selection effect."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np
from scipy.special import expit, logit, ndtri

from .._base.checks import Seed, check_integer, check_memory, check_number, draw_seed
from ._data import Ratings
from ._data._column import check_id_count

_CELLS_PER_BLOCK = 2**20
_SPARSE_SHARE = 0.1  # of the cells: if fewer are needed, only those are drawn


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
        The probability that a user chooses to give an opinion of 1, 2, ... V.
    popularity_spread : float
        The standard deviation of an item effect that is added to their log odds. At 0 the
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
            "response_probabilities must give a number from 0 to 1 for each of two or more values."
        )
    n_groups = check_integer("n_components", n_components)
    check_id_count(max(n_users, n_items), "users or items")
    n_ratings = n_users * (n_items * max(mu.mean(), min(mu.max(), _SPARSE_SHARE)) + n_asked)
    check_memory(
        96 * (n_ratings + n_users + n_items) + 16 * (n_groups + len(mu)) * (n_items + 1),
        f"{n_ratings:,.0f} ratings of {n_items:,} items by {n_groups:,} groups",
        "Lower n_users, n_items or n_components.",
    )

    rng = np.random.default_rng(draw_seed(random_state))
    quality, generosity = rng.normal(0, 0.6, n_items), rng.normal(0, 0.3, (n_groups, 1))
    tastes = quality + generosity + rng.normal(0, 0.75, (n_groups, n_items))
    cuts = ndtri(np.arange(1, len(mu)) / len(mu)) * np.hypot(1, noise) + tastes.mean()
    popularity = rng.normal(0, check_number("popularity_spread", popularity_spread), n_items)
    opinions = _Opinions(tastes, noise, cuts, expit(logit(mu) + popularity[:, None]))
    is_sparse = opinions.responses.max(axis=1).sum() + n_asked < _SPARSE_SHARE * n_items
    parts = (opinions.some_cells if is_sparse else opinions.all_cells)(n_users, n_asked, rng)
    chosen, random = (
        Ratings(
            {"user": users, "item": items, "rating": levels + 1},
            scale=range(1, len(mu) + 1),
            users=range(n_users),
            items=range(n_items),
        )
        for users, items, levels in parts
    )
    return chosen, random


@dataclass(frozen=True)
class _Opinions:
    """Both methods draw from one law. They return the chosen and the random cells, each as rows of
    users, items and levels.
    """

    tastes: np.ndarray  # groups x items
    noise: float
    cuts: np.ndarray
    responses: np.ndarray  # items x levels: the probability of being rated

    def all_cells(self, n_users: int, n_asked: int, rng: np.random.Generator) -> list[np.ndarray]:
        (n_groups, n_items), n_levels = self.tastes.shape, self.responses.shape[1]
        parts: tuple[list[np.ndarray], ...] = [], []
        size = max(1, _CELLS_PER_BLOCK // n_items)
        for first in range(0, n_users, size):
            groups = rng.integers(n_groups, size=min(size, n_users - first))
            levels = self._levels(self.tastes[groups], rng)
            slots = levels + n_levels * np.arange(n_items)
            rated = rng.random(levels.shape) < self.responses.take(slots)
            keys = rng.random(levels.shape) + rated  # the unchosen come first
            last = np.partition(keys, n_asked - 1, axis=1)[:, [n_asked - 1]] if n_asked else -1
            for part, mask in zip(parts, (rated, (keys <= last) & ~rated), strict=True):
                places = np.flatnonzero(mask)
                users, items = np.divmod(places, n_items)
                part.append(np.stack([users + first, items, levels.take(places)]))
        return [np.concatenate(part, axis=1) for part in parts]

    def some_cells(self, n_users: int, n_asked: int, rng: np.random.Generator) -> list[np.ndarray]:
        """By thinning: each cell is a candidate with its item's highest probability."""
        n_groups, n_items = self.tastes.shape
        groups, highest = rng.integers(n_groups, size=n_users), self.responses.max(axis=1)
        # Users are drawn with replacement, so many times that each comes up with that probability.
        n_draws = rng.poisson(-n_users * np.log1p(-highest.clip(max=1 - 1e-9)))
        items = np.repeat(np.arange(n_items), n_draws)
        candidates = _sorted_once(rng.integers(n_users, size=len(items)) * n_items + items)
        users, items = np.divmod(candidates, n_items)
        levels = self._levels(self.tastes[groups[users], items], rng)
        rated = rng.random(len(levels)) * highest[items] < self.responses[items, levels]

        chosen, asked = candidates[rated], np.empty(0, np.int64)
        wanted = np.minimum(n_asked, n_items - np.bincount(users[rated], minlength=n_users))
        while (missing := wanted - np.bincount(asked // n_items, minlength=n_users)).any():
            owners = np.repeat(np.arange(n_users), missing)
            drawn = np.sort(owners * n_items + rng.integers(n_items, size=len(owners)))
            asked = _sorted_once(np.append(asked, drawn[_places(chosen, drawn) < 0]))
        owners, others = np.divmod(asked, n_items)
        given, places = (
            self._levels(self.tastes[groups[owners], others], rng),
            _places(candidates, asked),
        )
        given[places >= 0] = levels[places[places >= 0]]  # which made their users pass them over
        return [np.stack([users, items, levels])[:, rated], np.stack([owners, others, given])]

    def _levels(self, tastes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        liking = tastes + self.noise * rng.standard_normal(tastes.shape)
        levels = np.zeros(tastes.shape, np.int16)
        for cut in self.cuts:
            levels += liking > cut
        return levels


def _sorted_once(keys: np.ndarray) -> np.ndarray:
    """As `np.unique`, whose hashing is far slower on millions of distinct keys."""
    keys = np.sort(keys)
    return keys[np.diff(keys, prepend=-1) > 0]


def _places(keys: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Among the sorted keys, or -1."""
    places = np.searchsorted(keys, wanted)
    return np.where(np.append(keys, -1)[places] == wanted, places, -1)
