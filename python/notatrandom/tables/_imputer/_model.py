"""Imputation of mixed tables with no settings to choose, once or many times over."""

import copy
from collections.abc import Hashable, Iterator, Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from ..._base.checks import Seed, check_choice, draw_seed
from ..._base.loop import progress_bar
from ..._base.model import Model
from ..._base.process import serial_blas
from ..._frames import EMPTY, Columns, as_table, content_order, fill_table, listed, require_room_for
from ..._saving import PathLike, savable
from .._draws import check_table_count, distinct_keys
from ._ensemble import Ensemble
from ._layout import Layout
from ._rows import Rows
from ._shifts import Shifts
from ._stacking import Quiz, mean_square

_MOST_TRAINING_ROWS = 200_000
_CELLS_AT_ONCE = 2**22


@savable("Imputer")
class Imputer(OneToOneFeatureMixin, TransformerMixin, Model):
    """Fill the gaps in a table of numbers, booleans, categories and dates.

    Factor models and mixtures of them, of growing size, are scored on held-out cells and averaged
    with weights for each column. Numbers and categories predict each other. Known cells are never
    changed; fills keep to a column's dtype, its levels and its observed range. Values are taken to
    be missing at random, and the `shift` of `sample_imputations` tests how much that matters.

    Parameters
    ----------
    categorical : list of names or positions, or a mask, optional
        Columns of numbers that stand for categories. Text, booleans and pandas categoricals need
        not be listed.
    empty_columns : {"keep", "drop", "error"}, default="keep"
        What to do with a column in which nothing is known at `fit`. A kept one stays empty.
    random_state : int, Generator, RandomState or None, default=None
        Seeds the held-out cells, the starts and `sample_imputations`.
    verbose : bool, default=False
        Show a progress bar.
    n_jobs : int or None, default=None
        The number of threads; by default all that are allowed. It does not change the result.

    Attributes
    ----------
    models_ : DataFrame
        A row for each model tried: `n_components`, `n_factors`, `warped` (skewed columns were
        turned into normal scores), `prior_count`, `error` (mean squared error on held-out cells,
        where a column's mean or shares score 1) and its mean `weight`.
    n_features_in_ : int
    feature_names_in_ : ndarray
        Set when all column names are text.
    """

    def __init__(
        self,
        *,
        categorical: Any = None,
        empty_columns: str = "keep",
        random_state: Seed = None,
        verbose: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.categorical = categorical
        self.empty_columns = empty_columns
        self.random_state = random_state
        self.verbose = verbose
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn how the columns predict each other.

        Parameters
        ----------
        X : frame or array of shape (N, D)
            Columns of any type, with NaN, None or another missing value in the gaps. Of a longer
            table, a random 200,000 rows are fitted.
        y : ignored

        Returns
        -------
        self
        """
        with self._fitting(), serial_blas():
            policy = check_choice("empty_columns", self.empty_columns, ("keep", "drop", "error"))
            columns = Columns.of(X, self.categorical)
            if policy == "error" and (empty := columns.labels_of(EMPTY)):
                raise ValueError(
                    f"Nothing is known in the columns {listed(empty)}. Remove them, or set "
                    'empty_columns to "keep" or "drop".'
                )
            require_room_for(as_table(X).shape, 32)
            values = columns.encode(X, self)
            values = values[content_order(values)]
            columns.warn_of_empty(values)
            self._columns = columns
            self._kept = np.flatnonzero([k != EMPTY or policy == "keep" for k in columns.kinds])
            self._seed = draw_seed(self.random_state)
            rng = np.random.default_rng(self._seed)
            self._layout, own_codes = Layout.of(columns, values, rng)
            rows = Rows(self._layout, self._layout.cells(values), own_codes)
            useful = rng.permutation(np.flatnonzero(~np.isnan(rows.cells).all(axis=1)))
            rows = rows.take(useful[:_MOST_TRAINING_ROWS]).in_pattern_order()
            with progress_bar(0, "Imputer: models", self.verbose) as bar:
                self._ensemble, self.models_ = Ensemble.fit(rows, rng, self._threads, bar.update)
            self._training: tuple[Any, ...] | None = rows.cells, rows.own_codes
            columns.report_to(self)
        return self

    def transform(self, X: Any) -> Any:
        """Fill each gap with the conditional mean of a number or the likeliest level.

        Parameters
        ----------
        X : frame or array
            The fitted columns, in any order if they have names. A level not seen at `fit` is left
            as it is and is no evidence.

        Returns
        -------
        frame or array, as `X` is
            With its columns in the order of `get_feature_names_out`.
        """
        cells = self._cells(X)
        incomplete = np.flatnonzero(np.isnan(cells).any(axis=1))
        for part in self._pieces(incomplete):
            cells[part] = self._ensemble.fill(Rows(self._layout, cells[part], {}), self._threads)
        return self._table(X, cells)

    def sample_imputations(
        self,
        X: Any,
        n: int = 20,
        *,
        shift: Mapping[Hashable, Any] | None = None,
        random_state: Seed = None,
    ) -> list[Any]:
        """Proper multiple imputations: analyse each table, and combine the results with `pool`.

        Each table is drawn from its own refit to a Bayesian bootstrap of the training rows, so the
        tables differ by the uncertainty of the model as well as that of the cells. Include every
        variable of the analysis in the table, the outcome too.

        Parameters
        ----------
        X : frame or array
            The training table, or new rows.
        n : int, default=20
            The number of completed tables.
        shift : mapping or Series, optional
            Supposes that missing values differ from what the known ones imply. For a numeric
            column, an amount in its own units (seconds for dates) to add to each draw; a column
            that is never negative stays so. For a category, a mapping from levels to what is added
            to their log odds, or with two levels one number for the second.
        random_state : int, Generator or RandomState, optional
            Replaces the seed that was drawn at `fit`.

        Returns
        -------
        list of frames or arrays, as `transform` returns them
        """
        cells = self._cells(X)
        n = check_table_count(n, len(cells), len(self._columns))
        if self._training is None:
            raise ValueError(
                "This Imputer was saved with keep_rows=False, and multiple imputation needs the "
                "training rows. Fit it again."
            )
        shifts = Shifts.of({} if shift is None else shift, self._columns, self._layout)
        seed = self._seed if random_state is None else draw_seed(random_state)
        gaps = np.isnan(cells)
        incomplete = np.flatnonzero(gaps.any(axis=1))
        if not len(incomplete):
            return [self._table(X, cells) for _ in range(n)]
        keys = distinct_keys(cells)
        pieces = [(part, Rows(self._layout, cells[part], {})) for part in self._pieces(incomplete)]
        refits = self._ensemble.refits(Rows(self._layout, *self._training), seed, self._threads)
        tables = []
        with progress_bar(n, "Imputer: tables", self.verbose) as bar, serial_blas():
            for _, (member, key) in zip(range(n), refits, strict=False):
                for part, rows in pieces:
                    cells[part] = member.draw(rows, keys[part], key, shifts.tilts, self._threads)
                tables.append(self._table(X, shifts.added_to(cells)))
                bar.update()
        return tables

    def score(self, X: Any, y: Any = None) -> float:
        """How well known cells of `X` are predicted when a fifth of them are hidden at a time.

        1 is perfect, and 0 is as good as the training columns' means and shares. Numbers are scored
        by squared error and categories by the Brier score.

        Parameters
        ----------
        X : frame or array
            Rows that were not fitted, for a fair score.
        y : ignored

        Returns
        -------
        float
        """
        cells = self._cells(X)
        total, rng = np.zeros(2), np.random.default_rng(self._seed)
        for part in self._pieces(np.flatnonzero(~np.isnan(cells).all(axis=1))):
            quiz = Quiz.of(Rows(self._layout, cells[part], {}), rng)
            forecast = self._ensemble.forecast(quiz.rows, quiz.hidden, self._threads)
            losses = [mean_square(quiz.errors(guess)) for guess in (forecast, quiz.naive())]
            total += quiz.hidden.sum() * np.array(losses)
        return float(1 - total[0] / total[1]) if total[1] else 0.0

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of the columns that `transform` returns.

        Parameters
        ----------
        input_features : list of str, optional
            Names for the fitted columns, if they had none.

        Returns
        -------
        ndarray of str
        """
        return super().get_feature_names_out(input_features)[self._kept]

    def save(self, path: PathLike, *, keep_rows: bool = True) -> None:
        """Write the fitted imputer to one file, which `notatrandom.load` reads.

        Parameters
        ----------
        path : str or Path
        keep_rows : bool, default=True
            Keep the training rows, which `sample_imputations` refits. Without them the saved
            imputer can only `transform` and `score`.
        """
        check_is_fitted(self)
        saved = copy.copy(self)
        saved._training = self._training if keep_rows else None
        Model.save(saved, path)

    def _cells(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        values = self._columns.encode(X, self)
        require_room_for(values.shape, 38)
        return self._layout.cells(values)

    def _pieces(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        """Runs of rows few enough to hold the probability of every level for each."""
        size = max(_CELLS_AT_ONCE // (len(self._columns) + self._columns.n_levels.sum()), 64)
        return (rows[first : first + size] for first in range(0, len(rows), size))

    def _table(self, X: Any, cells: np.ndarray) -> Any:
        return fill_table(self._columns, X, self._layout.values(cells), self._kept)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
