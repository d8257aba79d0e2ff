"""A fitted model on the pairs that a report is about: all of them, or the exposures."""

from typing import Any

import numpy as np
import pandas as pd

from ..._base.cells import RANDOM
from ..._base.errors import InputError
from ..._base.warnings import holding_warnings
from .._data import Ratings
from .._data._training import Training
from .._model import RatingModel, executor_of
from .._selection import Evidence, Exposures, RandomRatings, Tilt, estimate_tilt, tilted

_PSEUDO_RESPONSES = 2  # shrink the response rate of each user and item to that of all


class Population:
    """Pairs are rows and items of `training`, whose ids need not be the model's."""

    def __init__(self, model: RatingModel, training: Training, exposures: Exposures | None) -> None:
        if model._tilt.has_exposures and exposures is None:
            raise InputError(
                "This model was fitted with `exposures`, so its correction holds only among them.",
                "Pass the same `exposures` here.",
            )
        self.model, self.training, self.exposures = model, training, exposures
        self.cells, self.scale = training.cells, training.scale.values.astype(float)
        self.tilt = model._tilt
        self._history = None
        if not len(model.users_):
            self._history = Ratings._of(
                training.users, training.items, training.scale, self.cells.chosen
            )

    def correct(self, setting: str, seed: int) -> Tilt:
        """Estimate the tilt again, if the report has evidence or a setting that the fit lacked."""
        model, random = self.model, self.cells.where(self.cells.codes >= RANDOM)
        is_news = (
            len(random.codes)
            or (self.exposures is not None and not self.tilt.has_exposures)
            or setting not in ("auto", model.tilt)
        )
        if is_news and not (model.anchored_ or model._models_selection):
            setting = model.tilt if setting == "auto" else setting
            each = executor_of(self.training, model._threads).each
            evidence = Evidence.gather(each, self.exposures, setting != "off", seed, model._threads)
            rows, items = evidence.pairs
            asked = None
            if len(random.codes):
                rated = self.untilted(random.users(), random.items)
                asked = RandomRatings(rated, random.codes - RANDOM, random.users())
            self.tilt = estimate_tilt(
                evidence,
                self.untilted(evidence.rows[rows], items),
                self.scale,
                setting=setting,
                random=asked,
                uses_pattern=model.selection_ == "pattern",
            )
            self.tilt.warn_if_weak(self.scale)
        return self.tilt

    def ids(self, rows: np.ndarray, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.training.users.values[rows], self.training.items.values[items]

    def predict(self, rows: np.ndarray, items: np.ndarray, given: str) -> np.ndarray:
        """The model's own probabilities. Buyers who rated nothing may be unknown to it."""
        sides = (rows, self.training.users), (items, self.training.items)
        pairs = (pd.Categorical.from_codes(codes, pd.Index(ids.values)) for codes, ids in sides)
        options: dict[str, Any] = {"history": self._history, "history_complete": True}
        with holding_warnings():
            return self.model.predict_proba(*pairs, given=given, **options)

    def untilted(self, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        return tilted(self.predict(rows, items, "unrated"), -self.model._tilt.effects)

    @property
    def n_exposed(self) -> np.ndarray:
        """By item."""
        if self.exposures is None:
            return np.full(self.cells.n_items, self.cells.n_users)
        return self.exposures.counts

    def sample(self, size: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """All the pairs if there are at most `size` and they are known, or else some at random."""
        total, chosen = int(self.n_exposed.sum()), self.cells.chosen
        some = np.arange(total) if total <= size else np.sort(rng.integers(total, size=size))
        if self.exposures is None:
            return np.divmod(some, chosen.n_items)
        if (unrated := self.exposures.unrated) is None:  # buyers are like those who rated
            items = np.searchsorted(self.n_exposed.cumsum(), some, "right")
            return rng.choice(chosen.users(), len(items)), items
        rows = np.concatenate([chosen.users(), unrated.users()])
        return rows[some], np.concatenate([chosen.items, unrated.items])[some]

    def responses(self, rows: np.ndarray, items: np.ndarray, *, rated: bool) -> np.ndarray:
        """P(rated). Among exposures it is from the user's and the item's other responses.

        `rated` says that all these pairs were. Others count as they are, which matters little.
        """
        if self.exposures is None:
            with holding_warnings():
                return self.model.predict_response(*self.ids(rows, items))
        chosen, unrated = self.cells.chosen, self.exposures.unrated
        rate = np.clip(len(chosen.items) / self.n_exposed.sum(), 1e-9, 1 - 1e-9)
        n_rated = np.bincount(chosen.items, minlength=chosen.n_items)
        sides = [(n_rated[items], (self.n_exposed - n_rated)[items])]
        if unrated is not None:
            sides.append((np.diff(chosen.offsets)[rows], np.diff(unrated.offsets)[rows]))
        odds = np.full(len(rows), overall := rate / (1 - rate))
        prior = _PSEUDO_RESPONSES / min(rate, 1 - rate)
        for yes, no in sides:
            odds *= (yes - rated + prior * rate) / (no + prior * (1 - rate)) / overall
        return odds / (1 + odds)
