"""Missing values with a plain cause: dropout, skipped questions, and codes that stand for them."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from .._base.errors import Explained
from .._data import CATEGORY, NUMBER, Columns, describe_sentinels, listed, suspected_sentinels
from .._data.groups import find_long_form

_NESTED = 0.9  # a few subjects miss a visit and come back
_MOST_COLUMNS = 500
_MOST_RULES = 5
_MOST_VALUES = 120  # of a number that routes a questionnaire, such as age
_BY_CHANCE = 1e-6


def dropout_notes(frame: pd.DataFrame, columns: Columns, missing: np.ndarray) -> list[str]:
    """Of monotone dropout over the columns, or in long form over the visits of each subject."""
    if len(columns) > _MOST_COLUMNS:
        return []
    incomplete, labels = np.flatnonzero(missing.any(axis=0) & ~missing.all(axis=0)), columns.labels
    if (found := find_long_form(frame)) and (notes := _visit_notes(frame, columns, *found)):
        return notes
    if not len(incomplete):
        return []
    steps = incomplete[_staircase(missing[:, incomplete])]
    # A short run among many columns is a question and its sequels.
    if len(steps) < 2 or (len(steps) < 4 and 3 * len(steps) < 2 * len(incomplete)):
        return []
    return [
        f"The pattern is that of monotone dropout over {listed([labels[d] for d in steps])}: a row "
        "that lacks one of them lacks those after it. In a trial, see also tipping_point."
    ]


def _staircase(missing: np.ndarray) -> list[int]:
    """The longest run of columns in which each is missing wherever the one before it is."""
    counts = missing.sum(axis=0)
    shares = counts / len(missing)
    both = missing.T.astype(np.float32) @ missing.astype(np.float32)
    # Of the rows that chance would leave known in the later column, nearly none are.
    follows = counts[:, None] - both <= (1 - _NESTED) * np.outer(counts, 1 - shares)
    follows &= (counts[:, None] < counts) & (shares < 1)
    follows &= shares ** counts[:, None] < _BY_CHANCE
    runs: dict[int, list[int]] = {}
    for d in np.argsort(counts, kind="stable").tolist():
        earlier = (runs[e] for e in np.flatnonzero(follows[:, d]).tolist())
        runs[d] = [*max(earlier, key=len, default=[]), d]
    return max(runs.values(), key=len)


def _visit_notes(frame: pd.DataFrame, columns: Columns, subject: int, visit: int) -> list[str]:
    places = np.array([frame.iloc[:, d].factorize(sort=True)[0] for d in (subject, visit)])
    who, when = columns.labels[subject], columns.labels[visit]
    is_timed, findings = columns.kinds[visit] != CATEGORY, []
    if n_absent := np.prod(places.max(axis=1) + 1) - len(frame):
        findings.append(f"The table is in long form, and has no row for {n_absent:,} visit(s).")
    missing = frame.isna().to_numpy(bool)
    incomplete = np.flatnonzero(missing.any(axis=0) & ~missing.all(axis=0))
    leaving = [columns.labels[d] for d in incomplete if _drops_out(missing[:, d], places, is_timed)]
    if leaving:
        findings.append(
            f"The pattern is monotone dropout: once {listed(leaving)} is missing for one {who!r}, "
            f"it stays missing at each later {when!r}."
        )
    elif n_absent and _drops_out(np.zeros(len(frame), bool), places, is_timed):
        findings.append(f"The pattern is monotone dropout: the rows of a {who!r} stop early.")
    advice = f"Use Imputer(subject={who!r}, visit={when!r})."
    return [" ".join([*findings, advice])] if findings else []


def _drops_out(missing: np.ndarray, places: np.ndarray, is_timed: bool) -> bool:
    """Whether half of the visits form a staircase, in their order if that is known."""
    grid = np.ones(places.max(axis=1) + 1, bool)  # a visit with no row is missing
    grid[places[0], places[1]] = missing
    steps = _staircase(grid)
    is_in_order = not is_timed or steps == sorted(steps)
    return is_in_order and len(steps) >= max(2, grid.any(axis=0).sum() / 2)


def skip_notes(
    columns: Columns, coded: np.ndarray, missing: np.ndarray, predictors: pd.DataFrame
) -> list[str]:
    """Of columns that a whole group lacks. The groups are sought in the pairs of `predictors`."""
    place = {label: d for d, label in enumerate(columns.labels)}
    rules: dict[Hashable, str] = {}
    for column, predictor in zip(predictors["column"], predictors["predictor"], strict=True):
        d, e = place[column], place[predictor]
        if column not in rules and (rule := _applies(columns, e, coded[:, e], missing[:, d])):
            rules[column] = rule
    if not rules:
        return []
    shown = dict(list(rules.items())[:_MOST_RULES])
    return [
        f"A whole group lacks each of {listed(list(rules))}. If they do not apply to that group, "
        f"say so with Imputer(applies={shown!r}), or they will be filled."
    ]


def _applies(columns: Columns, e: int, values: np.ndarray, missing: np.ndarray) -> str | None:
    """A condition on column e that all known cells meet, if those that fail it are no accident."""
    name, answered = _as_name(columns.labels[e]), values[~missing & ~np.isnan(values)]
    if not len(answered) or columns.kinds[e] not in (CATEGORY, NUMBER):
        return None
    if len(pd.unique(answered)) > _MOST_VALUES:
        return None
    if columns.kinds[e] == CATEGORY:
        skipped = np.setdiff1d(values[~np.isnan(values)], answered)
        terms = [f"{name} != {columns.levels[e][int(code)]!r}" for code in skipped]
        conditions = {" and ".join(terms): np.isin(values, skipped)}
    else:
        low, high = answered.min(), answered.max()
        conditions = {
            f"{name} >= {low:.15g}": values < low,
            f"{name} <= {high:.15g}": values > high,
        }
    rule, outside = max(conditions.items(), key=lambda item: item[1].sum())
    # The rows next to the group must be mostly known, or this is only the end of a trend.
    inside = np.flatnonzero(~outside & ~np.isnan(values))
    if columns.kinds[e] == NUMBER and outside.any():
        distances = np.abs(values[inside] - values[outside].mean())
        inside = inside[distances <= np.sort(distances)[: outside.sum()][-1]]
    share = missing[inside].mean()
    is_certain = share < 0.5 and max(share, missing.mean()) ** outside.sum() < _BY_CHANCE
    return rule if is_certain else None


def _as_name(label: Hashable) -> str:
    return label if isinstance(label, str) and label.isidentifier() else f"`{label}`"


def sentinel_notes(frame: pd.DataFrame, missing_in: Any, categorical: Any) -> list[str]:
    """Of values that look like codes for missing, such as -999, or 0 among intensities."""
    if frame.shape[1] > len(frame) and missing_in is None:
        # A feature has too few cells to judge, but the runs have many.
        runs = frame.select_dtypes("number").to_numpy(float, na_value=np.nan).T
        found = suspected_sentinels(runs) if runs.size else {}
        if 2 * sum(0 in codes for codes in found.values()) > len(frame):
            return [
                "The zeros stand apart from the other values, and are counted here as values. If "
                'they mean "not measured" or "not detected", replace them with NaN, or pass '
                "missing_in=dict.fromkeys(table, 0)."
            ]
    if not (suspects := suspected_sentinels(frame, missing_in, categorical)):
        return []
    cause, hint, _ = describe_sentinels(suspects)
    zeros = ['A zero there may stand for "not measured".'] * any(0 in x for x in suspects.values())
    hint = hint.replace("If they are", "If they are missing")
    return [str(Explained(cause, *zeros, "This report takes them for values.", hint))]
