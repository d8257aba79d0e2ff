"""A first look at a table's missing values."""

import textwrap
import warnings
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .._base.process import serial_blas
from .._base.warnings import DataWarning
from .._data import (
    CATEGORY,
    EMPTY,
    TEXT,
    Columns,
    as_frame,
    as_table,
    listed,
    mask_sentinels,
    require_room_for,
)
from ._little import LittlesTest, PatternComparison
from ._patterns import pattern_table
from ._predictors import SIGNIFICANCE, VALUE, find_predictors
from ._self_masking import self_masking_evidence
from ._structure import dropout_notes, sentinel_notes, skip_notes

# Each is some seconds of arithmetic.
_PREDICTOR_WORK = 1e10
_LITTLE_WORK = 3e10
_RANKING_WORK = 100  # for each cell
_MOST_COLUMNS = 500
_FEWEST_ITERATIONS, _MOST_ITERATIONS = 50, 250

_SHOWN = 10
_MCAR = "MCAR (missing completely at random)"
_CAVEAT = (
    "No test can rule out MNAR (missing not at random). The evidence that a column hides "
    "its own values supposes that few other columns act on it directly: it misleads where many "
    "do, as when a total score decides."
)


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis:
    """The result of `diagnose`. Printing it gives a report.

    Attributes
    ----------
    columns : DataFrame
        For each column its `kind`, and the count (`missing`) and `share` of its missing values.
    patterns : DataFrame
        A row for each pattern, commonest first, True where a column is missing. The index is the
        number of rows with that pattern.
    predictors : DataFrame or None
        `column` is missing most `when` `predictor` is high, low, at a level or missing.
        `through` is "value" or "gap": what of the predictor was used. `strength` runs from 0 to 1
        like a correlation, and `pvalue` allows for the number of pairs. Only pairs below 0.05 are
        listed. None if the search was skipped.
    littles_test : LittlesTest or None
        None if it was skipped or is impossible.
    self_masking : DataFrame
        For each incomplete column, the evidence that its own value decides whether it is missing.
        `probability` is the posterior probability of that, from 0.5 beforehand, if few other
        columns act on it directly. `strength` is the rise in the log odds of being missing for each
        standard deviation of the value. `mean_shift` is how far the column's mean then lies from
        its estimate under missing at random, with a 95% interval from `mean_shift_lower` to
        `mean_shift_upper`. `setting` is the argument of `Imputer` that corrects for it. Unordered
        categories and dates have no figures, and columns on a detection curve no `probability`.
    detection : DataFrame or None
        The detection curve, as in `Imputer.detection_`, if many columns agree on one.
    notes : list of str
        Monotone dropout, questions that a group skips, numbers and zeros that look like codes for
        a missing value, and what was skipped or left out.
    n_rows, n_complete_rows : int
    share : float
        The share of all cells that are missing.

    Examples
    --------
    >>> import numpy as np
    >>> import notatrandom as nar
    >>> found = nar.diagnose(np.array([[1, 2], [3, np.nan], [4, 6], [6, 5]]))
    >>> found.n_complete_rows, found.columns["missing"].tolist()
    (3, [0, 1])
    """

    columns: pd.DataFrame
    patterns: pd.DataFrame
    predictors: pd.DataFrame | None
    littles_test: LittlesTest | None
    notes: list[str]
    self_masking: pd.DataFrame
    detection: pd.DataFrame | None

    @property
    def n_rows(self) -> int:
        return int(self.patterns.index.to_numpy().sum())

    @property
    def n_complete_rows(self) -> int:
        return int(self.patterns.index[~self.patterns.any(axis=1)].to_numpy().sum())

    @property
    def share(self) -> float:
        return float(self.columns["share"].mean())

    def __repr__(self) -> str:
        size = f"{self.n_rows:,} rows and {len(self.columns):,} columns"
        if not self.share:
            return "\n\n".join([f"{size}. No value is missing.", *_wrapped(self.notes)])
        sections = [
            f"{size}. {self.columns['missing'].sum():,} cells are missing ({self.share:.1%}), "
            f"and {self.n_complete_rows:,} rows are complete.",
            _section("Missing by column", self._column_lines(), 4 * _SHOWN),
            _section("Patterns", self._pattern_lines(), _SHOWN, len(self.patterns)),
            _section("What predicts missing values", self._predictor_lines(), 2 * _SHOWN),
            _section("Columns that may hide their own values", self._masking_lines(), 2 * _SHOWN),
            *_wrapped([*self._curve_text(), *self.notes, self._conclusion(), _CAVEAT]),
        ]
        return "\n\n".join(filter(None, sections))

    def _column_lines(self) -> list[str]:
        incomplete = self.columns[self.columns["missing"] > 0]
        width = max(len(str(name)) for name in incomplete.index)
        return [
            f"{name!s:<{width}}  {missing:>9,}  {share:>6.1%}  {kind}"
            for name, kind, missing, share in incomplete.sort_values(
                "missing", ascending=False, kind="stable"
            ).itertuples()
        ]

    def _pattern_lines(self) -> list[str]:
        lines = []
        shown = self.patterns.head(_SHOWN)
        for count, missing in zip(shown.index, shown.to_numpy(), strict=True):
            names = ", ".join(map(str, self.patterns.columns[missing]))
            lacks = textwrap.shorten(f"missing {names}", 75, placeholder=" ...")
            lines.append(
                f"{count:>9,}  {count / self.n_rows:>6.1%}  {lacks if names else 'complete'}"
            )
        return lines

    def _predictor_lines(self) -> list[str]:
        if self.predictors is None:
            return []
        strongest = self.predictors.drop_duplicates(["column", "through"])
        by_value_first = strongest.sort_values("through", ascending=False, kind="stable")
        return [
            f"{_name(row.column)} is missing more often when {_name(row.predictor)} is "
            f"{row.when} (strength {row.strength:.2f}, {_p(row.pvalue)})"
            for row in by_value_first.itertuples()
        ] or ["No single column does."]

    def _masking_lines(self) -> list[str]:
        tested = self.self_masking.dropna(subset="probability")
        lines = []
        for row in tested.sort_values("probability", ascending=False, kind="stable").itertuples():
            reach = f"{row.mean_shift_lower:+.3g} to {row.mean_shift_upper:+.3g}"
            if row.probability > 1 - SIGNIFICANCE:
                lines.append(
                    f"{_name(row.Index)}: {'high' if row.strength > 0 else 'low'} values seem "
                    f"to be missing more (probability {row.probability:.2f}), which moves its "
                    f"mean by {row.mean_shift:+.3g} ({reach}). See Imputer({row.setting})"
                )
            else:
                lines.append(
                    f"{_name(row.Index)}: no clear evidence (probability {row.probability:.2f}). "
                    f"Its mean could move by {reach}"
                )
        return lines

    def _curve_text(self) -> list[str]:
        if self.detection is None:
            return []
        curve, rows = self.detection, self.self_masking
        shifts = rows["mean_shift"][rows["setting"].str.startswith("detection")]
        return [
            f"{'Low' if curve['slope'].iloc[0] > 0 else 'High'} values go undetected in "
            f"{len(shifts):,} columns that share one scale: half are missing at about "
            f"{curve['midpoint'].median():.4g}. That moves a typical column's mean by "
            f"{shifts.median():+.3g}. Imputer corrects for it by default, with detection='auto'."
        ]

    def _conclusion(self) -> str:
        test = self.littles_test if self.littles_test and self.littles_test.df else None
        if self.predictors is not None and (self.predictors["through"] == VALUE).any():
            overlooked = test and test.pvalue >= SIGNIFICANCE
            subject = (
                "That test finds nothing, but the missing values above"
                if overlooked
                else "The missing values"
            )
            verdict = (
                f"{subject} depend on known values, which is evidence against {_MCAR}. "
                "Dropping the incomplete rows may bias an analysis."
            )
        elif test and test.pvalue < SIGNIFICANCE:
            verdict = f"That is evidence against {_MCAR}, though very skewed columns can cause it."
        elif test or self.predictors is not None:
            verdict = f"No evidence was found against {_MCAR}."
        else:
            verdict = ""
        if test is None:
            return verdict
        return (
            f"Little's test: chi-squared {test.statistic:,.1f} on {test.df:,} degrees of freedom, "
            f"{_p(test.pvalue)}. {verdict}"
        )


def _wrapped(paragraphs: list[str]) -> list[str]:
    return [textwrap.fill(text, 100) for text in paragraphs]


def _name(label: object) -> str:
    return label if isinstance(label, str) else f"column {label}"


def _p(pvalue: float) -> str:
    return "p < 0.001" if pvalue < 0.001 else f"p = {pvalue:.3f}"


def _section(title: str, lines: list[str], limit: int, total: int = 0) -> str:
    more = max(total, len(lines)) - limit
    shown = lines[:limit] + [f"... and {more:,} more"] * (more > 0)
    return "\n  ".join([title, *shown]) if lines else ""


def diagnose(
    table: Any,
    *,
    categorical: Any = None,
    missing_in: Mapping[Hashable, Any] | None = None,
    verbose: bool = False,
) -> Diagnosis:
    """Describe a table's missing values, and look for what they depend on.

    Finds each column's share of missing values, their patterns, the columns that predict them, and
    Little's test. It weighs the evidence that a column hides its own values, or that low values go
    undetected, and names monotone dropout, skipped questions, and codes such as -999 or 0. The
    tests can show that values are not missing completely at random. Nothing can show that they are
    missing at random.

    Parameters
    ----------
    table : DataFrame or array
        Columns of any type. A step that would take minutes is skipped, with a note.
    categorical : list, optional
        Columns of numbers that are codes of categories.
    missing_in : dict, optional
        Values that mean missing, by column, as in `{"income": [-999]}`.
    verbose : bool, default=False
        Show progress bars.

    Returns
    -------
    Diagnosis
        Print it for a report.

    Examples
    --------
    >>> import pandas as pd
    >>> import notatrandom as nar
    >>> nar.diagnose(pd.DataFrame({"age": [31, None, 45, 52]})).share
    0.25
    """
    require_room_for(as_table(table).shape, 36)
    frame = as_frame(mask_sentinels(table, missing_in))
    notes = sentinel_notes(frame, missing_in, categorical)
    with warnings.catch_warnings():  # the notes say the same
        warnings.simplefilter("ignore", DataWarning)
        columns = Columns.of(frame, categorical)
    coded, missing = columns.encode(frame), frame.isna().to_numpy(bool)
    summary = pd.DataFrame(
        {"kind": columns.kinds, "missing": missing.sum(axis=0), "share": missing.mean(axis=0)},
        index=frame.columns,
    )
    if empty := columns.labels_of(EMPTY):
        notes.append(f"Nothing is known in the columns {listed(empty)}.")
    if text := columns.labels_of(TEXT):
        notes.append(f"The text in {listed(text)} is nearly unique, so only its presence is used.")
    notes += dropout_notes(frame, columns, missing)

    predictors = None
    n_incomplete = np.count_nonzero(missing.any(axis=0))
    work = missing.size * (n_incomplete + _RANKING_WORK)
    if n_incomplete and (
        work > _PREDICTOR_WORK or len(columns) * n_incomplete > 4 * _MOST_COLUMNS**2
    ):
        notes.append(
            "The search for predictors was skipped, as too costly for a table of this size. "
            "Diagnose fewer columns or a sample of the rows."
        )
    else:
        predictors = find_predictors(columns, coded, missing, verbose)
        notes += skip_notes(columns, coded, missing, predictors[predictors["through"] == VALUE])
    if n_incomplete:
        test = _affordable_test(columns, coded, notes, verbose)
    else:
        test = LittlesTest(statistic=0.0, df=0, pvalue=1.0, n_patterns=1)
    ordered = {
        d for d in columns.where(CATEGORY) if getattr(frame.dtypes.iloc[d], "ordered", False)
    }
    with serial_blas():
        masking, detection = self_masking_evidence(columns, coded, ordered, notes, verbose)
    return Diagnosis(summary, pattern_table(frame), predictors, test, notes, masking, detection)


def _affordable_test(
    columns: Columns, coded: np.ndarray, notes: list[str], verbose: bool
) -> LittlesTest | None:
    if len(columns) <= _MOST_COLUMNS and coded.size * len(columns) <= _PREDICTOR_WORK:
        try:
            comparison = PatternComparison(columns, coded)
        except (ValueError, MemoryError) as error:
            notes.append(f"Little's test was skipped. {error}")
            return None
        iterations = int(_LITTLE_WORK / comparison.work_per_step)
        if iterations >= _FEWEST_ITERATIONS:
            test = comparison.run(max_iter=min(iterations, _MOST_ITERATIONS), verbose=verbose)
            notes += [remark for remark, _ in comparison.remarks]
            return test
    notes.append(
        "Little's test was skipped, as too costly for a table of this size. "
        "notatrandom.littles_test runs it all the same."
    )
    return None
