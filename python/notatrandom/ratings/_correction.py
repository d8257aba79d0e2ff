"""How a rating model is corrected for selection: its tilt, and the pairs that it applies to."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial

import numpy as np
import pandas as pd

from .._base.cells import RANDOM, WITHHELD, Cells
from .._base.checks import check_choice, check_number, draw_seed
from .._base.errors import InputError
from .._base.native import core
from .._base.warnings import SelectionWarning, warn
from ._data._column import read_only
from ._data._scale import Scale
from ._data._side_features import side_of
from ._executor import Executor
from ._recommender import Recommender
from ._request import PairFunction, UserBatch, in_blocks
from ._response import fit_responses_in_parts
from ._scores import mixed
from ._selection import (
    Evidence,
    Exposures,
    RandomRatings,
    Tilt,
    estimate_tilt,
    tilted,
    users_with_random,
)

GIVEN = ("unrated", "rated", "any")
_TILTED_SELECTIONS = ("auto", "tilt", "pattern")
_PROBABILITIES_PER_BLOCK = 2**18  # for each thread: bounds the memory, and the wait for Ctrl-C
_FEWEST_PAIRS, _MOST_PAIRS = 30, 2000  # that are looked at
_CLEAR, _CONTRARY = 3.0, -2.0  # in standard errors

_ALL_UNRATED = ContextVar("all_unrated", default=False)


@contextmanager
def all_unrated() -> Iterator[None]:
    """A predictor that is scored over all pairs must not know which of them were rated."""
    token = _ALL_UNRATED.set(True)
    try:
        yield
    finally:
        _ALL_UNRATED.reset(token)


class CorrectedModel(Recommender):
    """The part of `RatingModel` that turns predictions of chosen ratings into those of others."""

    selection: str
    tilt: str
    selection_: str
    anchored_: bool
    _scale: Scale
    _tilt: Tilt

    @property
    def value_effects_(self) -> np.ndarray:
        """The tilt: how much each value adds to the log odds of being rated."""
        self._require_fit()
        return read_only(self._tilt.effects)

    @property
    def tilt_(self) -> pd.DataFrame:
        """The correction for selection, and the range that the data leave open.

        The row "used" is what predictions use. "cautious" and "full" are the near and the far end
        of the central half of the posterior. The columns are the tilt's rise from the bottom of
        the scale to the top, its bend (positive if both ends are favoured), and the shift that it
        gives to the mean unrated prediction, each with its posterior standard deviation.
        """
        self._require_fit()
        return self._tilt.table.copy()

    @property
    def unrated_mean_(self) -> pd.Series:
        """The mean rating of the pairs that were not rated: its estimate, lower and upper.

        The interval is the central 95% of the tilt's posterior, and NaN in a model with none.
        """
        self._require_fit()
        return self._tilt.unrated_mean(self._scale.values.astype(float))

    def random_ratings_needed(self, width: float) -> int:
        """Say how many more random ratings would narrow the interval of `unrated_mean_`.

        Parameters
        ----------
        width : float
            The width, on the rating scale, that the 95% interval should have.

        Returns
        -------
        int
            0 if it is already as narrow, and at most the unrated pairs of `users_`. Ask for them
            from as many users as you can.
        """
        self._require_fit()
        width = check_number("width", width, strict=True)
        if not len(self._tilt.draws):
            raise InputError(
                "This model has no estimate of the range.",
                "Fit it with `tilt='auto'` and `selection='auto'`.",
            )
        needed = self._tilt.random_ratings_needed(self._scale.values.astype(float), width)
        n_unrated = len(self._users) * len(self._items) - len(self._cells.codes)
        return min(needed, n_unrated) if len(self._users) else needed

    @abstractmethod
    def _probabilities(
        self, batch: UserBatch, rows: np.ndarray, items: np.ndarray, given: str
    ) -> np.ndarray:
        """P(level) for each pair, as (pairs, levels)."""

    def _given(
        self, compute: Callable[..., np.ndarray], given: str | None, shape: tuple[int, ...] = ()
    ) -> Callable[..., np.ndarray]:
        """`compute(batch, rows, items, given)` in blocks. By default each pair has its own."""
        if given is not None or _ALL_UNRATED.get():
            given = check_choice("given", "unrated" if given is None else given, GIVEN)

        def for_all(given: str) -> PairFunction:
            return in_blocks(partial(compute, given=given), self._pairs_per_block, shape)

        def for_each(
            batch: UserBatch, rows: np.ndarray, items: np.ndarray, levels: np.ndarray | None = None
        ) -> np.ndarray:
            results = for_all(given or "unrated")(batch, rows, items)
            if given is not None:
                return results
            if batch.cells.code_counts[WITHHELD]:
                withheld = _codes_at(batch.cells, rows, items) == WITHHELD
                results[withheld] = for_all("rated")(batch, rows[withheld], items[withheld])
            self._warn_if_chosen(batch, rows, items, levels)
            return results

        return for_each

    def _warn_if_chosen(
        self, batch: UserBatch, rows: np.ndarray, items: np.ndarray, levels: np.ndarray | None
    ) -> None:
        cells = self._cells
        if len(rows) < _FEWEST_PAIRS or not self._models_response or not len(cells.codes):
            return
        if self._tilt.has_exposures or (self._is_tilted and not self._tilt.effects.any()):
            return  # purchases look chosen too; and with no tilt nothing is at stake
        some = np.arange(0, len(rows), len(rows) // _MOST_PAIRS + 1)
        some = some[_codes_at(batch.cells, rows[some], items[some]) < 0]
        if levels is None:
            # Candidates for a few users, or the same ones for all, are no held-out split.
            n_users, n_items = len(np.unique(rows[some])), len(np.unique(items[some]))
            if n_users < _FEWEST_PAIRS or 2 * len(rows) > n_users * n_items:
                return
        if len(some) < _FEWEST_PAIRS:
            return
        pairs, ratios = (batch, rows[some], items[some]), None
        if levels is not None:
            truth = np.arange(len(some)), levels[some]
            rated, unrated = (self._probabilities(*pairs, x)[truth] for x in ("rated", "unrated"))
            ratios = rated / np.maximum(unrated, 1e-12)
        rate = cells.code_counts[:RANDOM].sum() / cells.n_users / cells.n_items
        _warn_if_likelier_rated(self._responses(*pairs), rate, ratios)

    @property
    def _models_response(self) -> bool:
        return self.selection_ != "ignore"

    @property
    def _is_tilted(self) -> bool:
        """Whether it models the chosen ratings, and leaves selection to the tilt."""
        return self.selection_ in ("tilt", "pattern")

    @property
    def _models_selection(self) -> bool:
        """Whether it has one of the thesis's models of selection."""
        return not self._is_tilted and self.selection_ != "ignore"

    def _implied_response(self) -> np.ndarray:
        """P(rated | value) over all pairs, by Bayes' rule from the tilt."""
        counts = self._cells.code_counts[: len(self._scale)]
        if not counts.any() or not len(self._tilt.typical):
            raise AttributeError("response_probabilities_ needs a model that holds its users.")
        n_unrated = self._cells.n_users * self._cells.n_items - counts.sum()
        unrated = tilted(self._tilt.typical, self._tilt.effects).mean(axis=0)
        return counts / (counts + n_unrated * unrated)

    def _evidence(self, executor: Executor, exposures: Exposures | None) -> Evidence:
        weigh = self.tilt != "off" and getattr(self, "selection", "auto") in _TILTED_SELECTIONS
        seed = draw_seed(self.random_state)
        return Evidence.gather(executor.each, exposures, weigh, seed, self._threads)

    def _correct(self, executor: Executor, evidence: Evidence | None) -> None:
        """The last step of a fit: set the tilt."""
        if self.selection_ == "tilt":
            self._response_model = fit_responses_in_parts(
                executor.each, draw_seed(self.random_state)
            )
        self._tilt = Tilt.none(np.empty((0, len(self._scale))))
        if evidence is not None:
            self._tilt = self._estimate_tilt(
                executor, evidence, self.tilt if self._is_tilted else "off"
            )

    def _estimate_tilt(self, executor: Executor, evidence: Evidence, setting: str) -> Tilt:
        """For a model that has no tilt yet."""
        predict = in_blocks(
            partial(self._probabilities, given="unrated"),
            self._pairs_per_block,
            (len(self._scale),),
        )
        (rows, items), random = evidence.pairs, None
        if self._cells.n_users:
            rated = predict(self._trained, evidence.rows[rows].astype(np.int32), items)
        else:
            rated = predict(self._without_random(evidence.sample, None), rows, items)
        if self._is_tilted and self.anchored_:
            owners, cells = users_with_random(executor.each)
            asked = cells.where(cells.codes >= RANDOM)
            predicted = predict(self._without_random(cells, owners), asked.users(), asked.items)
            random = RandomRatings(predicted, asked.codes - RANDOM, asked.users())
        return estimate_tilt(
            evidence,
            rated,
            self._scale.values,
            setting=setting,
            random=random,
            uses_pattern=self.selection_ == "pattern",
        )

    def _without_random(self, cells: Cells, rows: np.ndarray | None) -> UserBatch:
        """Users as their chosen ratings show them. They are at `rows`, if the model holds users."""
        cells, features = cells.chosen, None
        if self._user_features is not None and self._cells.n_users:
            features = side_of(self._user_features, self._users.values[rows])
        return UserBatch(cells, self._fold_in_described(cells, True, features), True)

    def _fitted_cells(self, cells: Cells) -> Cells:
        """Those that a model of the chosen ratings learns from: random ones only teach the tilt."""
        return cells.chosen if self.selection_ == "tilt" and self.anchored_ else cells

    def _with_tilt(
        self, rated: np.ndarray, batch: UserBatch, rows: np.ndarray, items: np.ndarray, given: str
    ) -> np.ndarray:
        """`_probabilities`, from those of a model of the chosen ratings."""
        if given == "rated" or not self._tilt.effects.any():
            return rated
        unrated = tilted(rated, self._tilt.effects)
        if given == "unrated" or not self._models_response:
            return unrated
        return mixed(self._responses(batch, rows, items), rated=rated, unrated=unrated)

    def _choose_selection(self, models: Collection[str], has_random: bool) -> None:
        """Set `selection_` and `anchored_`. `models` are the family's own models of selection."""
        choice = check_choice("selection", self.selection, ["auto", "tilt", "ignore", *models])
        self.selection_ = "tilt" if choice == "auto" else choice
        self.anchored_ = has_random and choice != "ignore"
        self.__dict__.pop("_response_model", None)  # of an earlier fit

    @property
    def _pairs_per_block(self) -> int:
        return _PROBABILITIES_PER_BLOCK * min(self._threads, 32) // len(self._scale)


def _codes_at(cells: Cells, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
    """The code of each pair's cell, or -1."""
    places = core().ratings.locate(cells.native(), rows, np.maximum(items, 0), 1)
    codes = np.full(len(rows), -1, np.int16)
    found = (places >= 0) & (items >= 0)
    codes[found] = cells.codes[places[found]]
    return codes


def _warn_if_likelier_rated(
    responses: np.ndarray, rate: float, value_ratios: np.ndarray | None
) -> None:
    """By the pairs' likelihood ratio, as rated against as unrated, and that of any known values.

    Random ratings are often asked of popular items only, so the values must not say the contrary.
    """
    terms = _log(responses) - _log(1 - responses) - _log(rate) + _log(1 - rate)
    by_value = 0 * terms if value_ratios is None else _log(value_ratios)
    if _z(terms + by_value) > _CLEAR and _z(by_value) > _CONTRARY:
        warn(
            "These pairs look like ones that users chose to rate, as in a held-out split. They "
            "were predicted as unrated pairs, with a correction that they do not need.",
            SelectionWarning,
            "Pass `given='rated'`.",
            "If the users did not choose them, pass `given='unrated'`.",
        )


def _log(probabilities: np.ndarray | float) -> np.ndarray:
    return np.log(np.maximum(probabilities, 1e-12))


def _z(terms: np.ndarray) -> float:
    return float(terms.mean() * np.sqrt(len(terms)) / (terms.std() + 1e-12))
