"""From the imputer's settings and its training table to checked `Rules`."""

import datetime
import math
import re
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from graphlib import CycleError
from numbers import Integral, Real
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
    as_table,
    column_mask,
    has_names,
    listed,
    require_room_for,
)
from ._expressions import Expression, as_seconds
from ._rules import Limit, Rules

_EXAMPLES = {
    "derived": "{'bmi': 'weight / height ** 2'}",
    "applies": "{'hours': \"job == 'yes'\"}",
    "bounds": "{'crp': (0, 0.5)}",
    "not_at_random": "{'wage': ['incentive']}",
}
_MOST_OPTIONS = 50
_FEWEST_AGREEMENTS = 3  # before a column counts as constant within clusters


def read_rules(X: Any, imputer: Any) -> tuple[Rules, np.ndarray]:
    """The rules that an `Imputer`'s settings give, and the table's cells that are settled."""
    data = as_table(X)
    require_room_for(data.shape, 32)
    labels = list(data.columns if has_names(X) else range(data.shape[1]))  # type: ignore[union-attr]
    derived, applies, bounds, selected = (
        _by_column(name, getattr(imputer, name), labels) for name in _EXAMPLES
    )
    clusters, weights = (
        None if (key := getattr(imputer, name)) is None else _position(name, key, labels)
        for name in ("clusters", "weights")
    )
    carry = [d for d in positions("carry", imputer.carry, labels) if d != clusters]
    texts = str([*derived.values(), *applies.values(), *bounds.values()])
    unread = [d for d in carry if d != weights and not _mentions(texts, labels[d])]
    columns = _columns(X, labels, imputer.categorical, clusters, unread, derived)

    def expressions(name: str, texts: dict[int, Any]) -> dict[int, Expression]:
        return {
            d: Expression.of(text, columns, f"The rule in {name} for {labels[d]!r}")
            for d, text in texts.items()
        }

    rules = Rules(
        columns,
        carry,
        clusters,
        weights,
        expressions("derived", derived),
        expressions("applies", applies),
        {d: _limits(pair, d, columns) for d, pair in bounds.items()},
        {d: positions("not_at_random", keys, labels) for d, keys in selected.items()},
    )
    _check_roles(rules)
    values = rules.encode(X, imputer)
    _check_design(rules, values)
    rules = _with_facts(rules, values)
    known = rules.deduce(values)
    rules.check(known)
    return rules, known


def _position(setting: str, key: Any, labels: list[Hashable]) -> int:
    """The column that a setting names, by its label or else its position."""
    if not isinstance(key, Hashable) or isinstance(key, bool):
        raise InputTypeError(f"`{setting}=` must name one column, not {key!r}.")
    if key in labels:
        return labels.index(key)
    if isinstance(key, Integral) and -len(labels) <= int(key) < len(labels):
        return int(key) % len(labels)
    raise InputError(
        (f"`{setting}=` names {key!r}, which is no column."),
        f"The columns are {listed(labels)}.",
        "Add it to the table, empty if need be." if setting == "derived" else "",
    )


def positions(setting: str, keys: Any, labels: list[Hashable]) -> list[int]:
    if keys is None:
        return []
    keys = keys if isinstance(keys, Iterable) and not isinstance(keys, str) else [keys]
    return sorted({_position(setting, key, labels) for key in keys})


def _by_column(setting: str, rules: Any, labels: list[Hashable]) -> dict[int, Any]:
    if rules is not None and not isinstance(rules, Mapping):
        raise InputTypeError(
            f"`{setting}` must be a dict, as in {_EXAMPLES[setting]}, not {rules!r}."
        )
    return {_position(setting, key, labels): rule for key, rule in (rules or {}).items()}


def _mentions(text: str, label: Hashable) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(str(label))}(?!\w)", text))


def _columns(
    X: Any,
    labels: list[Hashable],
    categorical: Any,
    clusters: int | None,
    unread: list[int],
    derived: Iterable[int],
) -> Columns:
    declared = column_mask("categorical", [] if categorical is None else categorical, labels)
    declared[[] if clusters is None else clusters] = True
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


def _limits(pair: Any, d: int, columns: Columns) -> tuple[Limit, Limit]:
    label, kind = columns.labels[d], columns.kinds[d]

    def refuse(fault: str) -> InputError:
        return InputError(f"`bounds=` for {label!r} {fault}")

    def limit(end: Any, unbounded: float) -> Limit:
        if end is None:
            return unbounded
        if isinstance(end, Real) and not math.isnan(end):
            return float(end)
        times = str | datetime.date | np.datetime64 if kind == TIME else str | datetime.timedelta
        is_time = kind != NUMBER and isinstance(end, times)
        if is_time and end not in columns.labels and not math.isnan(as_seconds(end, kind)):
            return as_seconds(end, kind)
        if isinstance(end, str):
            return Expression.of(end, columns, f"The rule in bounds for {label!r}")
        raise refuse(f"must hold a {kind}, an expression or None at each end, not {end!r}.")

    if kind not in (NUMBER, TIME, DURATION):
        raise refuse(f"needs known numbers or dates, and the column is of the kind {kind!r}.")
    if not isinstance(pair, tuple | list | np.ndarray) or len(pair) != 2:
        raise refuse(f"must be a pair (lowest, highest), with None for no bound, not {pair!r}.")
    low, high = limit(pair[0], -math.inf), limit(pair[1], math.inf)
    if any(isinstance(end, Expression) and d in end.inputs for end in (low, high)):
        raise refuse("goes in a circle: it uses the column itself.")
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
    unfilled: dict[str, Any] = {
        "carry": rules.carry,
        "clusters": [rules.clusters],
        "weights": [rules.weights],
    }
    filled: dict[str, Any] = {"bounds": rules.bounds, "not_at_random": rules.instruments}
    pairs = [(unfilled, {"derived": rules.derived, "applies": rules.applies, **filled})]
    pairs.append(({"derived": list(rules.derived)}, filled))
    for firsts, seconds in pairs:
        for first, second in ((a, b) for a in firsts for b in seconds):
            if both := [labels[d] for d in seconds[second] if d in firsts[first]]:
                raise InputError(
                    (f"{both[0]!r} is in both `{first}=` and `{second}=`."),
                    "Keep it in one.",
                )
    for d in rules.derived:
        if columns.kinds[d] == TEXT or not all(isinstance(v, Real) for v in columns.levels[d]):
            raise InputError(f"`derived=` gives numbers or booleans, but {labels[d]!r} holds text.")
    for d, instruments in rules.instruments.items():
        for e in instruments:
            if e in (d, rules.clusters, *rules.carry, *rules.dependants(d)):
                raise InputError(
                    (f"`not_at_random=` takes {labels[e]!r} as an instrument for {labels[d]!r}."),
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
    if (d := rules.clusters) is not None:
        n_clusters = rules.columns.n_levels[d]
        if not 1 < n_clusters < np.count_nonzero(~np.isnan(values[:, d])):
            raise InputError(
                (
                    f"`clusters=` names {labels[d]!r}, which has {n_clusters:,} different "
                    f"value(s) in {len(values):,} rows."
                ),
                "Name a column that puts the rows into several groups.",
            )


def _with_facts(rules: Rules, values: np.ndarray) -> Rules:
    """Add what the training table shows of the columns that the rules use."""
    columns = rules.columns
    options, units, cluster_values = {}, {}, {}
    for d in set().union(*rules.inputs.values()).difference(rules.derived, rules.carry):
        distinct, counts = np.unique(values[~np.isnan(values[:, d]), d], return_counts=True)
        if d == rules.clusters or len(distinct) < 2:
            continue
        if columns.kinds[d] == CATEGORY:
            options[d] = distinct[np.argsort(-counts, kind="stable")[:_MOST_OPTIONS]]
        else:
            shares = np.linspace(0, 1, _MOST_OPTIONS)
            options[d] = np.unique(np.quantile(distinct, shares, method="nearest"))
            units[d] = _last_place(distinct)
    if rules.clusters is not None:
        by_cluster = pd.DataFrame(values).groupby(values[:, rules.clusters])
        lowest, counts = by_cluster.min(), by_cluster.count()
        is_constant = ~(by_cluster.max() > lowest).any() & (lowest.nunique() > 1)
        is_constant &= (counts - 1).clip(lower=0).sum() >= _FEWEST_AGREEMENTS
        for d in np.flatnonzero(is_constant).tolist():
            if d not in (rules.clusters, *rules.carry, *rules.derived):
                cluster_values[d] = lowest[d].to_numpy()
    slack = {}
    for d, formula in rules.derived.items():
        cells = values[~np.isnan(values[:, d]), d]
        results, place = formula(values), _last_place(cells)
        is_exact = formula.is_condition or columns.kinds[d] == CATEGORY
        is_exact |= _last_place(results[~np.isnan(results)]) >= place  # so nothing was rounded
        slack[d] = 0.0 if is_exact else place / 2
    bounds = dict(rules.bounds)
    for d, (low, high) in rules.bounds.items():
        allows_zero = not isinstance(high, Expression) and high > 0
        if low == -math.inf and allows_zero and np.nanmin(values[:, d]) >= 0:
            bounds[d] = 0.0, high  # a column that is never negative stays so
    rules = replace(rules, bounds=bounds, slack=slack)
    return replace(rules, options=options, units=units, cluster_values=cluster_values)


def _last_place(cells: np.ndarray) -> float:
    """The power of ten, from 1 down, to which the cells are rounded, or 0."""
    places = (10.0**-decimals for decimals in range(7))
    return next((p for p in places if np.allclose(cells / p, np.rint(cells / p), 0, 1e-4)), 0.0)
