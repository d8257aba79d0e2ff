"""Whether a user chooses again what they already have."""

from dataclasses import dataclass, replace

import numpy as np

from .._data._log import Log
from ._network import Examples, Network, scales_of

_DECAYS = (3.0, 12.0)  # how often a choice's weight falls by e over its user's whole history
_PSEUDO_CHOICES = 10.0  # of an average item, which shrink an item's own shares


@dataclass(frozen=True, eq=False)
class RepeatModel:
    """A network of a pair's count and recency, and of the same for its item and its user."""

    network: Network
    items: np.ndarray  # from `item_inputs`

    @classmethod
    def fit(
        cls, log: Log, rows: np.ndarray, held: np.ndarray, n_steps: int, rng: np.random.Generator
    ) -> "RepeatModel":
        """From the users at `rows`. `held` says how many of each entry's choices are held out."""
        left = log.weights - held
        past = replace(log, counts=left).where(left > 0)
        own, future = (
            past.take_users(rows),
            replace(log, counts=held).where(held > 0).take_users(rows),
        )
        pairs, inputs = own.pairs(), _inputs(own, item_inputs(past))
        users = pairs.users()
        n_kept, n_held = (np.bincount(x.users(), x.weights, len(rows)) for x in (own, future))
        chosen = future.find(users, pairs.items) >= 0
        exposures = (n_held / n_kept.clip(1))[users]
        used = exposures > 0
        examples = Examples(inputs[:, used], chosen[used], np.ones(used.sum()), exposures[used])
        # Without evidence, the odds of one more choice go by the count so far.
        prior = Network.linear(scales_of(inputs), np.eye(len(inputs))[0], -1.0)
        return cls(prior.fit(examples, n_steps, rng), item_inputs(log))

    def probabilities(self, log: Log) -> np.ndarray:
        """For each of `log.pairs()`."""
        return self.network.probabilities(_inputs(log, self.items))


def item_inputs(log: Log) -> np.ndarray:
    """Each item's share of repeats, its share of recent choices, and its number of choices."""
    totals = np.bincount(log.items, log.weights, log.n_items)
    repeats = totals - np.bincount(log.pairs().items, minlength=log.n_items)
    recency = np.exp(-_DECAYS[-1] * _ages(log, log.users()))
    shares = [
        (part + _PSEUDO_CHOICES * part.sum() / max(totals.sum(), 1)) / (totals + _PSEUDO_CHOICES)
        for part in (repeats, np.bincount(log.items, log.weights * recency, log.n_items))
    ]
    return np.array([*shares, totals], np.float32)


def _inputs(log: Log, items: np.ndarray) -> np.ndarray:
    users, is_last, weights = log.users(), log.is_newest(), log.weights
    pair = np.cumsum(is_last) - is_last
    ages = _ages(log, users)
    counts = [np.bincount(pair, weights * np.exp(-decay * ages)) for decay in (0, *_DECAYS)]
    n_choices = np.bincount(users, weights)[users[is_last]]
    n_items = np.bincount(users[is_last])[users[is_last]]
    others = ages[is_last], *items[:, log.items[is_last]], n_choices, n_items
    return np.array([*counts, *others], np.float32)


def _ages(log: Log, users: np.ndarray) -> np.ndarray:
    """From 0 for a user's newest choices to 1 for their oldest, and for those with no time."""
    if log.times is None or not len(log):
        return np.full(len(log), 0.5)
    times = np.where(np.isfinite(log.times), log.times, np.nan)
    is_first = np.diff(users, prepend=-1) > 0
    starts, owners = np.flatnonzero(is_first), np.cumsum(is_first) - 1
    first, last = (extreme.reduceat(times, starts)[owners] for extreme in (np.fmin, np.fmax))
    return np.nan_to_num((last - times) / np.where(last > first, last - first, 1), nan=1)
