"""From the imputer's settings and its training table to checked `Rules`."""

import datetime
import math
import re
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from graphlib import CycleError
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ..._base.errors import InputError, InputTypeError
from ..._data import (
    CATEGORY,
    DURATION,
    EMPTY,
    NUMBER,
    TEXT,
    TIME,
    Columns,
    as_frame,
    column_mask,
    column_position,
    has_names,
)
from ..._data.groups import FEWEST_CLUSTERS, find_long_form
from .expressions import Expression, as_seconds
from .roles import find_ids, find_serials, find_tick_boxes, warn_of_roles
from .rules import Rules

_EXAMPLES = {
    "derived": "{'bmi': 'weight / height ** 2'}",
    "applies": "{'hours': \"job == 'yes'\"}",
    "bounds": "{'crp': (0, 0.5)}",
    "not_at_random": "{'wage': ['incentive']}",
}
_MOST_OPTIONS = 50
_FEWEST_AGREEMENTS = 10  # known values that repeat their cluster's, to prove that all would


def read_rules(X: Any, imputer: Any) -> tuple[Rules, np.ndarray]:
    """The rules that an `Imputer`'s settings and its table give, and the cells that are settled."""
    frame = as_frame(X)
    labels = list(frame.columns if has_names(X) else range(frame.shape[1]))
    selected = imputer.not_at_random
    if isinstance(selected, str | list | tuple):
        selected = {labels[d]: [] for d in _positions("not_at_random", selected, labels)}
    derived, applies, bounds, selected = (
        _by_column(name, selected if name == "not_at_random" else getattr(imputer, name), labels)
        for name in _EXAMPLES
    )
    instruments = {d: _positions("not_at_random", keys, labels) for d, keys in selected.items()}
    weights = imputer.weights
    weights = None if weights is None else column_position("weights", weights, labels)
    declared = column_mask("categorical", imputer.categorical, labels)
    categories = np.flatnonzero(declared).tolist()
    carry = _positions("carry", imputer.carry, labels)

    filled = {*derived, *applies, *bounds, *selected, *([] if weights is None else [weights])}
    clusters, visit = _read_design(frame, labels, imputer, filled)
    told = {*filled, *carry, *clusters, visit, *categories}.union(*instruments.values())
    texts = str([*derived.values(), *applies.values(), *bounds.values()])
    ids, repeated = find_ids(frame, {d for d in told if d is not None})
    for d in repeated:
        n_distinct, cells = frame.iloc[:, d].nunique(), frame.iloc[:, d]
        if clusters or cells.hasnans or n_distinct < FEWEST_CLUSTERS:
            declared[d] = n_distinct <= cells.count() / 2
            ids += [] if declared[d] else [d]
        else:
            clusters = [d]
    carry = [d for d in sorted([*carry, *ids]) if d not in (*clusters, visit)]
    unread = [d for d in carry if d != weights and not _mentions(texts, labels[d])]
    declared[clusters] = True
    columns = _columns(X, labels, declared, unread, derived)
    ends = {d: _limits(pair, d, columns) for d, pair in bounds.items()}
    rules = Rules(columns, carry, [], clusters, visit, weights, derived, applies, ends, instruments)
    _check_roles(rules)
    values = rules.encode(X, imputer)
    _check_design(rules, values)
    rules = _with_facts(rules, values)
    known = rules.deduce(values)
    scales = np.zeros(len(columns))
    scales[list(derived)] = pd.DataFrame(known[:, list(derived)]).std(ddof=0)
    rules.check(known, scales)
    warn_of_roles(rules, known, categories)
    return rules, known


def _read_design(
    frame: pd.DataFrame, labels: list[Hashable], imputer: Any, filled: set[int]
) -> tuple[list[int], int | None]:
    """The clusters, outermost first, and the visit."""
    given = imputer.clusters
    names = [] if given is None else given if isinstance(given, list) else [given]
    clusters = list(dict.fromkeys(column_position("clusters", name, labels) for name in names))
    if (imputer.subject is None) != (imputer.visit is None):
        raise InputError(
            "`subject=` and `visit=` go together.",
            "For repeated rows that have no visits, pass `clusters=`.",
        )

    def lies_within(inner: int, outer: int) -> bool:
        by_inner = frame.iloc[:, outer].groupby(frame.iloc[:, inner], observed=True)
        return by_inner.nunique().max() == 1

    depths = {d: sum(lies_within(d, e) for e in clusters if e != d) for d in clusters}
    clusters.sort(key=depths.__getitem__)
    if imputer.subject is not None:
        subject = column_position("subject", imputer.subject, labels)
        visit = column_position("visit", imputer.visit, labels)
        if visit in (subject, *clusters):
            raise InputError(
                f"`visit=` names {labels[visit]!r}, which labels subjects or clusters."
            )
    elif (found := find_long_form(frame, filled, clusters)) and all(
        lies_within(found[0], d) for d in clusters
    ):
        subject, visit = found
    else:
        return clusters, None
    return [*(d for d in clusters if d != subject), subject], visit


def _positions(setting: str, keys: Any, labels: list[Hashable]) -> list[int]:
    return np.flatnonzero(column_mask(setting, keys, labels)).tolist()


def _by_column(setting: str, rules: Any, labels: list[Hashable]) -> dict[int, Any]:
    if rules is not None and not isinstance(rules, Mapping):
        raise InputTypeError(
            f"`{setting}` must be a dict, as in {_EXAMPLES[setting]}, not {rules!r}."
        )
    hint = "Add it to the table, empty if need be." if setting == "derived" else ""
    return {
        column_position(setting, key, labels, hint): rule for key, rule in (rules or {}).items()
    }


def _mentions(text: str, label: Hashable) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(str(label))}(?!\w)", text))


def _columns(
    X: Any,
    labels: list[Hashable],
    declared: np.ndarray,
    unread: list[int],
    derived: Iterable[int],
) -> Columns:
    table = X
    if unread:  # whatever these hold, it is no cause for a warning
        table = as_frame(X).copy(deep=False)
        for d in unread:
            table.isetitem(d, np.zeros(len(table)))
    columns = Columns.of(table, declared)
    kinds, levels = list(columns.kinds), list(columns.levels)
    for d in unread:
        kinds[d], levels[d] = TEXT, []
    for d in derived:
        kinds[d] = NUMBER if kinds[d] == EMPTY else kinds[d]
        if levels[d] and all(isinstance(level, bool) for level in levels[d]):
            levels[d] = [False, True]
    return Columns(labels if has_names(X) else None, kinds, levels)


def _limits(pair: Any, d: int, columns: Columns) -> tuple[float | str, float | str]:
    label, kind = columns.labels[d], columns.kinds[d]

    def refuse(fault: str) -> InputError:
        return InputError(f"`bounds=` for {label!r} {fault}")

    def limit(end: Any, unbounded: float) -> float | str:
        if end is None:
            return unbounded
        if isinstance(end, Real) and not math.isnan(end):
            return float(end)
        times = str | datetime.date | np.datetime64 if kind == TIME else str | datetime.timedelta
        is_time = kind != NUMBER and isinstance(end, times)
        if is_time and end not in columns.labels and not math.isnan(as_seconds(end, kind)):
            return as_seconds(end, kind)
        if isinstance(end, str):
            if d in Expression(end, columns, f"The rule in bounds for {label!r}").inputs:
                raise refuse("goes in a circle: it uses the column itself.")
            return end
        raise refuse(f"must hold a {kind}, an expression or None at each end, not {end!r}.")

    if kind not in (NUMBER, TIME, DURATION):
        raise refuse(f"needs known numbers or dates, and the column is of the kind {kind!r}.")
    if not isinstance(pair, tuple | list | np.ndarray) or len(pair) != 2:
        raise refuse(f"must be a pair (lowest, highest), with None for no bound, not {pair!r}.")
    low, high = limit(pair[0], -math.inf), limit(pair[1], math.inf)
    if isinstance(low, float) and isinstance(high, float) and not (high - low >= 0):
        raise refuse(f"must give the lowest value first, not {pair!r}.")
    return low, high


def _check_roles(rules: Rules) -> None:
    columns, labels = rules.columns, rules.columns.labels
    try:
        _ = rules.sources
    except CycleError as error:
        circle = " needs ".join(repr(labels[d]) for d in error.args[1][::-1])
        raise InputError(f"The rules go in a circle: {circle}.", "Drop one of them.") from None
    unfilled: dict[str, Any] = {"carry": rules.carry, "clusters": rules.clusters}
    unfilled |= {"visit": [rules.visit], "weights": [rules.weights]}
    filled: dict[str, Any] = {"bounds": rules.bounds, "not_at_random": rules.instruments}
    pairs = [(unfilled, {"derived": rules.derived, "applies": rules.applies, **filled})]
    pairs.append(({"derived": list(rules.derived)}, filled))
    for firsts, seconds in pairs:
        for first, second in ((a, b) for a in firsts for b in seconds):
            if both := [labels[d] for d in seconds[second] if d in firsts[first]]:
                raise InputError(
                    f"{both[0]!r} is in both `{first}=` and `{second}=`.",
                    "Keep it in one.",
                )
    for d in rules.derived:
        if columns.kinds[d] == TEXT or not all(isinstance(v, Real) for v in columns.levels[d]):
            raise InputError(f"`derived=` gives numbers or booleans, but {labels[d]!r} holds text.")
    for d, instruments in rules.instruments.items():
        for e in instruments:
            if e in (d, *rules.passed, *rules.dependants(d)):
                raise InputError(
                    f"`not_at_random=` takes {labels[e]!r} as an instrument for {labels[d]!r}.",
                    "An instrument is another column, which is neither carried nor ruled by it.",
                )


def _check_design(rules: Rules, values: np.ndarray) -> None:
    labels = rules.columns.labels
    if (d := rules.weights) is not None:
        weights = values[:, d]
        if rules.columns.kinds[d] != NUMBER or not (weights >= 0).all() or not weights.any():
            raise InputError(
                f"`weights=` needs a number of at least 0 in each row of {labels[d]!r}, "
                "and some above 0."
            )
    for d in rules.clusters:
        n_clusters = rules.columns.n_levels[d]
        if not 1 < n_clusters < np.count_nonzero(~np.isnan(values[:, d])):
            raise InputError(
                f"`clusters=` names {labels[d]!r}, which has {n_clusters:,} different "
                f"value(s) in {len(values):,} rows.",
                "Name a column that puts the rows into several groups.",
            )


def _with_facts(rules: Rules, values: np.ndarray) -> Rules:
    """Add what the training table shows of the columns that the rules use."""
    columns = rules.columns
    options, units = {}, {}
    for d in set().union(*rules.inputs.values()).difference(rules.derived, rules.passed):
        distinct, counts = np.unique(values[~np.isnan(values[:, d]), d], return_counts=True)
        if len(distinct) < 2:
            continue
        if columns.kinds[d] == CATEGORY:
            options[d] = distinct[np.argsort(-counts, kind="stable")[:_MOST_OPTIONS]]
        else:
            shares = np.linspace(0, 1, _MOST_OPTIONS)
            options[d] = np.unique(np.quantile(distinct, shares, method="nearest"))
            units[d] = _last_place(distinct)
    slack = {}
    for d, formula in rules.formulas.items():
        cells = values[~np.isnan(values[:, d]), d]
        results, place = formula(values), _last_place(cells)
        is_exact = formula.is_condition or columns.kinds[d] == CATEGORY
        is_exact |= _last_place(results[~np.isnan(results)]) >= place  # so nothing was rounded
        slack[d] = 0.0 if is_exact else place / 2
    rules = replace(rules, slack=slack, options=options, units=units)
    ids, serials = find_serials(rules, values)
    carry = sorted([*rules.carry, *ids, *find_tick_boxes(rules, values)])
    rules = replace(rules, carry=carry, serials=serials)
    return replace(rules, cluster_level=_cluster_levels(rules, values))


def _cluster_levels(rules: Rules, values: np.ndarray) -> dict[int, int]:
    """The columns that never take two values in a cluster, each with the outermost such level."""
    found: dict[int, int] = {}
    others = {*rules.passed, *rules.derived, rules.visit}
    for level, groups in enumerate(rules.groups(values)):
        by_cluster = pd.DataFrame(values).groupby(groups)
        lowest = by_cluster.min()
        is_shared = ~(by_cluster.max() > lowest).any() & (lowest.nunique() > 1)
        is_unproved = (by_cluster.count() - 1).clip(lower=0).sum() < _FEWEST_AGREEMENTS
        for d in set(np.flatnonzero(is_shared).tolist()) - others - set(found):
            if not (is_unproved[d] and _follows_its_row(values, d, groups)):
                found[d] = level
    return dict(sorted(found.items()))


def _follows_its_row(values: np.ndarray, d: int, groups: np.ndarray) -> bool:
    """Whether a value that is given once in each cluster was measured on its own row.

    A cluster's value has nothing to do with how that row differs from the cluster's others. The
    exception is a baseline, which is always written at the same visit.
    """
    frame, known = pd.DataFrame(values), ~np.isnan(values[:, d])
    deviations = frame - frame.groupby(groups).transform("mean")
    varying = deviations.columns[deviations.std() > 1e-9 * frame.std()]
    if (frame.loc[known, varying].nunique() == 1).any():
        return False
    ranks = deviations.loc[known, varying].assign(own=values[known, d]).rank()
    z = ranks.corr()["own"] * np.sqrt(ranks.count() - 1)
    return bool((z.drop("own").abs() > 4).any())


def _last_place(cells: np.ndarray) -> float:
    """The power of ten, from 1 down, to which the cells are rounded, or 0."""
    places = (10.0**-decimals for decimals in range(7))
    return next((p for p in places if np.allclose(cells / p, np.rint(cells / p), 0, 1e-4)), 0.0)
