"""The probability that a user chooses an item, with weights that are fitted to held-out choices.

`Relations` and `Popularity` give each pair a few inputs, and a `Network` weighs them. It is fitted
to some users' newest choices, from inputs that were worked out without those.
"""

import threading
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ..._base.checks import check_memory
from ..._base.native import core
from ..._base.process import serial_blas
from ..._persist import lasting_state
from .._data._log import Log
from ._items import Popularity, Relations
from ._network import Examples, Network, scales_of
from ._repeats import RepeatModel, item_inputs

_HELD_SHARE = 0.1  # of a user's choices, and up to twice that where users have few
_MOST_HELD, _MOST_HELD_IN_ORDER = 20, 5  # with times, later ones say less of what comes next
_N_HELD = 12_000  # in all: ample for a hundred weights
_N_OPEN = 120_000  # sampled pairs that were not chosen
_MOST_SCORES = 10**8  # the users x items from which those are sampled,
_FEWEST_USERS = 500  # unless that leaves too few users
_SCORES_PER_BLOCK = 2**21
_N_STEPS = 80
_COUNT_INPUTS = [4, 5]  # popularity and activity, in the order of cpp/choices/scores.hpp
_GROWTH = 1.1  # in the choices, after which an update learns afresh


@dataclass(frozen=True, eq=False)
class Catalogue:
    """The items, as the core scores them. Only a `timed` one has inputs for order and recency."""

    relations: Relations
    popularity: Popularity
    timed: bool

    @classmethod
    def fit(cls, log: Log, seed: int, n_threads: int, half_life: float | None) -> "Catalogue":
        timed = log.times is not None
        return cls(Relations.fit(log, seed, n_threads), Popularity.of(log, half_life), timed)

    def inputs(self, log: Log, rows: np.ndarray, items: np.ndarray, n_threads: int) -> np.ndarray:
        """Fastest when each user's pairs are together."""
        return self._native.inputs(log.offsets, log.items, log.times, rows, items, n_threads)

    def table(self, network: Network, log: Log, rows: np.ndarray, n_threads: int) -> np.ndarray:
        weights = network.scales, network.layers, network.outputs
        return self._native.probabilities(
            log.offsets, log.items, log.times, rows, *weights, n_threads
        )

    @cached_property
    def _native(self) -> Any:
        popularity = self.popularity
        padding = 0, -len(popularity.counts) % core().choices.panel_width
        return core().choices.Catalogue(
            **self.relations.kernel_arguments,
            counts=np.pad(popularity.counts, padding),
            trends=np.pad(popularity.trends, padding) if self.timed else np.empty(0),
            now=popularity.now,
            half_life=popularity.half_life,
        )

    def __getstate__(self) -> dict[str, Any]:
        return lasting_state(self)


@dataclass(frozen=True, eq=False)
class ChoiceModel:
    """P(chosen), over as many choices as the user has made so far. It holds nothing by user.

    In each method `rows` index `log`.
    """

    catalogue: Catalogue
    network: Network
    repeats: RepeatModel | None

    @classmethod
    def fit(cls, log: Log, seed: int, n_threads: int) -> "ChoiceModel":
        task = f"Learning who chooses what among {log.n_items:,} items"
        check_memory(fit_bytes(log), task, "Leave out the rarest items, or some users.")
        rng = np.random.default_rng([seed, 2])
        with serial_blas():
            catalogue = Catalogue.fit(log, seed, n_threads, None)
            trial = _Trial(log, catalogue.popularity.half_life, seed, n_threads, rng)
            return cls(catalogue, trial.network(), _repeats(log, rng))

    def revised(self, log: Log, places: np.ndarray, seed: int, n_threads: int) -> "ChoiceModel":
        """With the same weights, for a later `log` in which item i is at `places[i]`."""
        old = self.catalogue
        relations = old.relations.extended(log, places, seed, n_threads)
        catalogue = Catalogue(relations, Popularity.of(log, old.popularity.half_life), old.timed)
        repeats = self.repeats and replace(self.repeats, items=item_inputs(log))
        return replace(self, catalogue=catalogue, repeats=repeats)

    def of_pairs(self, log: Log, rows: np.ndarray, items: np.ndarray, n_threads: int) -> np.ndarray:
        """For a pair that is in the log, that it is chosen again. An item of -1 is unknown."""
        order = np.argsort(rows, kind="stable")
        inputs = self.catalogue.inputs(log, rows[order], items[order], n_threads)
        result = np.empty(len(rows))
        result[order] = self.network.probabilities(inputs)
        is_cold = log.offsets[rows] == log.offsets[rows + 1]
        result[is_cold] = self.catalogue.popularity.lately[items[is_cold]]
        if self.repeats is not None:
            distinct, owners = np.unique(rows, return_inverse=True)
            own = log.take_users(distinct)
            if ((places := own.pairs().find(owners, items)) >= 0).any():
                result[places >= 0] = self.repeats.probabilities(own)[places[places >= 0]]
        return result

    def table(self, log: Log, rows: np.ndarray, *, repeats: bool, n_threads: int) -> np.ndarray:
        """`of_pairs` for all the items. The pairs in the log are right only with `repeats`."""
        table = self.catalogue.table(self.network, log, rows, n_threads)
        if len(cold := (log.offsets[rows] == log.offsets[1:][rows]).nonzero()[0]):
            table[cold] = self.catalogue.popularity.lately
        if repeats and self.repeats is not None:
            own = log.take_users(rows)
            table[own.pairs().users(), own.pairs().items] = self.repeats.probabilities(own)
        return table


def fit_bytes(log: Log) -> float:
    """The most that `ChoiceModel.fit` holds at once."""
    return 1e8 + 60 * len(log) + 6000 * log.n_items


class _Trial:
    """Some users' newest choices, held out, and a catalogue that was fitted to all the others."""

    def __init__(
        self, log: Log, half_life: float, seed: int, n_threads: int, rng: np.random.Generator
    ) -> None:
        self._n_threads, self._rng = n_threads, rng
        sizes = np.diff(log.offsets)
        rows = rng.permutation(np.flatnonzero(sizes > 1))
        if log.times is None:  # each choice by its own draw, so that the odds stay true
            share = np.clip(len(rows) / max(sizes[rows].sum(), 1), _HELD_SHARE, 2 * _HELD_SHARE)
            quotas = np.minimum(share * sizes, _MOST_HELD)
        else:
            quotas = np.rint(_HELD_SHARE * sizes).clip(1, _MOST_HELD_IN_ORDER)
        rows = rows[quotas[rows].cumsum() - quotas[rows] < min(_N_HELD, 2 * _HELD_SHARE * len(log))]
        rows = np.sort(rows[: max(_FEWEST_USERS, _MOST_SCORES // log.n_items)])
        quotas, sizes = quotas[rows], sizes[rows]
        n_held = rng.binomial(sizes, quotas / sizes) if log.times is None else quotas
        rows, quotas, sizes, n_held = (x[n_held < sizes] for x in (rows, quotas, sizes, n_held))
        is_held = _newest(log, rows, n_held, rng)
        rest = log.where(~is_held)
        self._catalogue = Catalogue.fit(rest, seed, n_threads, half_life)
        self._past, self._future = rest.take_users(rows), log.where(is_held).take_users(rows)
        self._quotas = quotas if log.times is None else np.diff(self._future.offsets)
        self._exposures = self._quotas / (sizes - self._quotas)

    def network(self) -> Network:
        counts, future = self._catalogue.popularity.counts, self._future.pairs()
        # An item that nobody else chose is in the catalogue because of its held-out choice.
        is_first = self._past.find(future.users(), future.items) < 0
        found = future.where(is_first & (counts[future.items] > 0))
        chosen = self._catalogue.inputs(self._past, found.users(), found.items, self._n_threads)
        scales, powers = scales_of(chosen), np.full(len(chosen), 0.5)
        scales[_COUNT_INPUTS] = 1
        level = -np.log(self._catalogue.popularity.n_users + 1)
        prior = network = Network.linear(scales, powers, level)
        if not len(found):
            return prior
        # A rough fit shows which pairs are likely, and those tell the final one most.
        for size, n_steps in ((_N_OPEN // 4, _N_STEPS // 4), (_N_OPEN, _N_STEPS)):
            rows, items, weights = self._sample_of_open(network, min(size, 15 * len(found)))
            inputs = np.hstack(
                [chosen, self._catalogue.inputs(self._past, rows, items, self._n_threads)]
            )
            rows, weights = np.append(found.users(), rows), np.append(np.ones(len(found)), weights)
            is_chosen = np.arange(len(rows)) < len(found)
            if network is not prior:
                # Each user counts the same. Half of the weight goes by the top of a list, and half
                # to all pairs alike, or the prior would set the unlikely ones. Weights that do not
                # depend on a pair's outcome leave the probabilities calibrated.
                roots = np.sqrt(network.probabilities(inputs))
                focus = (roots + roots[is_chosen].mean()) / self._quotas[rows]
                weights *= focus / focus[is_chosen].mean()
            examples = Examples(inputs, is_chosen, weights, self._exposures[rows])
            network = prior.fit(examples, n_steps, self._rng)
        return network

    def _sample_of_open(self, network: Network, size: int) -> list[np.ndarray]:
        """The rows, items and weights of pairs that were never chosen: a systematic sample, with
        probabilities that go by the root of the network's.
        """
        past, n_items, parts = self._past, self._past.n_items, []
        draws = size * self._quotas / self._quotas.sum()
        n_blocks = -(-past.n_users * n_items // _SCORES_PER_BLOCK)
        for rows in np.array_split(np.arange(past.n_users), min(n_blocks, past.n_users)):
            table = self._catalogue.table(network, past, rows, self._n_threads)
            np.sqrt(table, out=table)
            table *= self._catalogue.popularity.counts > 0
            for log in (past.take_users(rows), self._future.take_users(rows)):
                table[log.users(), log.items] = 0
            table *= (draws[rows] / table.sum(axis=1).clip(1e-20)).astype(np.float32)[:, None]
            edges = np.cumsum(table, dtype=float)
            drawn = np.searchsorted(edges, np.arange(self._rng.random(), edges[-1]), side="right")
            pairs, hits = np.unique(drawn[drawn < len(edges)], return_counts=True)
            expected = table.ravel()[pairs]
            weights = np.where(expected >= 1, 1, hits / expected)
            parts.append((rows[pairs // n_items], pairs % n_items, weights))
        return list(map(np.concatenate, zip(*parts, strict=True)))


def _ranks(log: Log, rng: np.random.Generator) -> np.ndarray:
    """How many of its user's entries are newer than each, with ties broken at random."""
    users = log.users()
    times = np.zeros(len(log)) if log.times is None else log.times
    ranks = np.empty(len(log), int)
    ranks[np.lexsort((rng.random(len(log)), -times, users))] = np.arange(len(log))
    return ranks - log.offsets[users]


def _newest(log: Log, rows: np.ndarray, quotas: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The mask of the newest `quotas` entries of the ascending `rows`.

    A basket stays whole, unless that would take more than half of its user's entries.
    """
    own = log.take_users(rows)
    users = own.users()
    is_new = _ranks(own, rng) < quotas[users]
    if own.times is not None and len(own):
        cuts = np.minimum.reduceat(np.where(is_new, own.times, np.inf), own.offsets[:-1])
        whole = own.times >= cuts[users]
        fits = 2 * np.bincount(users, whole) <= np.diff(own.offsets)
        is_new = np.where(fits[users], whole, is_new)
    marks = np.zeros(len(log), bool)
    marks[(log.offsets[rows] - own.offsets[:-1])[users] + np.arange(len(own))] = is_new
    return marks


def _repeats(log: Log, rng: np.random.Generator) -> RepeatModel | None:
    if log.counts is None and log.is_newest().all():
        return None
    sizes = np.diff(log.offsets)
    rows = rng.permutation(np.flatnonzero(sizes))
    rows = np.sort(rows[sizes[rows].cumsum() - sizes[rows] < 3 * _N_OPEN])
    if log.times is None:
        held = rng.binomial(log.weights.astype(int), _HELD_SHARE).astype(np.float32)
    else:
        held = log.weights * _newest(log, rows, np.ceil(_HELD_SHARE * sizes[rows]), rng)
    return RepeatModel.fit(log, rows, held, _N_STEPS, rng)


_LEARNING_LOCKS: "WeakKeyDictionary[ChoiceFit, threading.Lock]" = WeakKeyDictionary()


@dataclass(eq=False)
class ChoiceFit:
    """A `ChoiceModel` that is learned when it is first needed, and until then holds its `log`.

    When that happens never changes a result.
    """

    seed: int
    n_choices: int
    log: Log | None
    model: ChoiceModel | None = None
    places: np.ndarray | None = None  # where the model's items now are, if there were updates

    @classmethod
    def of(cls, log: Log, seed: int) -> "ChoiceFit":
        return cls(seed, len(log), log)

    def learned(self, n_threads: int) -> ChoiceModel:
        with _LEARNING_LOCKS.setdefault(self, threading.Lock()):
            if self.model is None:
                assert self.log is not None
                self.model = ChoiceModel.fit(self.log, self.seed, n_threads)
            self.log = None
            return self.model

    def is_outgrown(self, n_choices: int) -> bool:
        return n_choices > _GROWTH * self.n_choices

    def updated(self, places: np.ndarray) -> "ChoiceFit":
        """After an update that moved item i to `places[i]`."""
        return replace(self, places=places if self.places is None else places[self.places])
