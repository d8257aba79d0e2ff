"""Models as trees of JSON values and plain arrays. Decoding runs no code from the file."""

import datetime
import math
from collections.abc import Callable, MappingView
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd
from narwhals.dependencies import is_polars_series

from .migrations import migrate
from .state import build, flatten, public_estimator, unflatten

FORMAT_VERSION = 3

_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
ARRAY_KINDS = "biufSUMm"


def encode(value: Any, arrays: list[np.ndarray]) -> Any:
    """A JSON value for `value`, with its arrays appended to `arrays`.

    Every JSON object in the result has one key, which says what it holds.
    """

    def each(*values: Any) -> list[Any]:
        return [encode(item, arrays) for item in values]

    match value:
        case np.ndarray() if value.dtype.kind in ARRAY_KINDS:
            known = next((i for i, array in enumerate(arrays) if array is value), len(arrays))
            if known == len(arrays):
                arrays.append(value)
            return {"array": known}
        case np.ndarray() if value.dtype.kind in "OT":
            return {"objects": [list(value.shape), each(*value.ravel())]}
        case np.generic():
            return {"scalar": each(str(value.dtype), value.item())}
        case float() if not math.isfinite(value):
            return {"float": [repr(value)]}
        case None | bool() | int() | float() | str():
            return value
        case _ if type(value) is public_estimator(type(value).__name__):
            return {"estimator": each(type(value).__name__, *flatten(value))}
        case list():
            return each(*value)
        case tuple():
            return {"tuple": each(*value)}
        case set() | frozenset():
            return {
                "set" if isinstance(value, set) else "frozenset": each(*sorted(value, key=repr))
            }
        case _ if _stands_for_a_list(value):
            return each(*value)
        case range():
            return {"range": [value.start, value.stop, value.step]}
        case dict():
            return {"dict": [each(*pair) for pair in value.items()]}
        case np.dtype():
            return {"dtype": ["object" if value.kind == "O" else value.str]}
        case np.random.RandomState():
            return {"random_state": each(value.get_state(legacy=False))}
        case np.random.Generator():
            return {"generator": each(value.bit_generator.state)}
    tag, parts = _level_parts(value) or _pandas_parts(value)
    return {tag: each(*parts)}


def _stands_for_a_list(value: Any) -> bool:
    """What a setting such as `categorical=` is often given, as from `frame.columns.values`."""
    is_view = isinstance(value, MappingView | pd.api.extensions.ExtensionArray)
    return is_view or is_polars_series(value)


def _level_parts(value: Any) -> tuple[str, list[Any]] | None:
    """What else a category's level, a class or a column's name can be."""
    match value:
        case _ if value is pd.NA or value is pd.NaT:
            return "missing", [value is pd.NaT]
        case datetime.datetime():
            return "timestamp", [value.isoformat(), _zone_name(value.tzinfo)]
        case datetime.date():
            return "date", [value.isoformat()]
        case datetime.time():
            return "time", [value.isoformat()]
        case datetime.timedelta():
            return "timedelta", [np.array([pd.Timedelta(value).to_timedelta64()])]
        case pd.Interval():
            return "interval", [value.left, value.right, value.closed]
        case pd.Period():
            return "period", [value.ordinal, value.freqstr]
        case Decimal():
            return "decimal", [str(value)]
        case bytes():
            return "bytes", [value.hex()]
        case UUID():
            return "uuid", [str(value)]
        case Enum():
            raise TypeError(
                f"{value} cannot go into a model file, since loading an Enum would need its code. "
                "Fit to the members' names or values, or use pickle for this model."
            )
    return None


def _zone_name(zone: Any) -> str | None:
    """None for a fixed offset, UTC included, and for dateutil's zones."""
    return getattr(zone, "key", None) or getattr(zone, "zone", None)


def _pandas_parts(value: Any) -> tuple[str, list[Any]]:
    if isinstance(value, pd.DatetimeTZDtype):
        return "dtype", [f"datetime64[{value.unit}, {_zone_name(value.tz) or 'UTC'}]"]
    if isinstance(value, pd.CategoricalDtype):
        return "categories", [value.categories, value.ordered]
    if isinstance(value, pd.api.extensions.ExtensionDtype):
        try:
            pd.api.types.pandas_dtype(str(value))
        except (TypeError, ValueError, NotImplementedError):
            return "dtype", ["object"]  # pandas cannot read every name that it writes
        return "dtype", [str(value)]
    if isinstance(value, pd.MultiIndex):
        return "multi_index", [[value.get_level_values(i) for i in range(value.nlevels)]]
    if isinstance(value, pd.Index):
        plain = isinstance(value.dtype, np.dtype)
        return "index", [value.to_numpy(None if plain else object), value.dtype, value.name]
    if isinstance(value, pd.Series):
        return "series", [pd.Index(value.array, name=value.name), value.index]
    if isinstance(value, pd.DataFrame):
        columns = [pd.Index(column.array, column.dtype) for _, column in value.items()]
        return "frame", [columns, value.index, value.columns]
    raise TypeError(
        f"A {type(value).__name__} cannot go into a model file, which holds only arrays and JSON. "
        "Use pickle for this model."
    )


def decode(node: Any, arrays: list[np.ndarray], version: int = FORMAT_VERSION) -> Any:
    """The value of a tree that format `version` wrote."""
    return build(_plain(node, arrays, version))


def _plain(node: Any, arrays: list[np.ndarray], version: int) -> Any:
    if isinstance(node, list):
        return [_plain(item, arrays, version) for item in node]
    if not isinstance(node, dict):
        return node
    ((tag, content),) = node.items()
    if tag == "array":
        return arrays[content]
    parts = _plain(content, arrays, version)
    if tag == "instance" and version < 3:
        name, attributes = parts
        return migrate(name, attributes, version)
    return _BUILDERS[tag](*parts)


def _bit_generator(state: dict[str, Any]) -> np.random.BitGenerator:
    generator = getattr(np.random, _GENERATORS[_GENERATORS.index(state["bit_generator"])])()
    generator.state = state
    return generator


def _random_state(state: dict[str, Any]) -> np.random.RandomState:
    random_state = np.random.RandomState(_bit_generator(state))
    random_state.set_state(state)
    return random_state


def _scalar(dtype: str, item: Any) -> Any:
    # Text takes its width from the value, so that a file cannot claim one.
    return np.array(item, str if np.dtype(dtype).kind in "SUV" else dtype)[()]


def _index(values: np.ndarray, dtype: Any, name: Any) -> pd.Index:
    return pd.Index(values.ravel(), dtype, name=name, tupleize_cols=False)


def _frame(columns: list[pd.Index], index: pd.Index, labels: pd.Index) -> pd.DataFrame:
    series = {i: pd.Series(column, dtype=column.dtype) for i, column in enumerate(columns)}
    return pd.DataFrame(series, index=range(len(index))).set_axis(index).set_axis(labels, axis=1)


_BUILDERS: dict[str, Callable[..., Any]] = {
    "estimator": unflatten,
    "objects": lambda shape, items: np.fromiter(items, object, len(items)).reshape(shape),
    "scalar": _scalar,
    "float": float,
    "tuple": lambda *items: items,
    "set": lambda *items: set(items),
    "frozenset": lambda *items: frozenset(items),
    "range": range,
    "dict": lambda *pairs: dict(pairs),
    "dtype": pd.api.types.pandas_dtype,
    "random_state": _random_state,
    "generator": lambda state: np.random.Generator(_bit_generator(state)),
    "missing": lambda is_time: pd.NaT if is_time else pd.NA,
    "timestamp": lambda text, zone: pd.Timestamp(text, tz=zone) if zone else pd.Timestamp(text),
    "date": datetime.date.fromisoformat,
    "time": datetime.time.fromisoformat,
    "timedelta": lambda array: pd.Timedelta(array[0]),
    "interval": pd.Interval,
    "period": lambda ordinal, frequency: pd.Period(ordinal=ordinal, freq=frequency),
    "decimal": Decimal,
    "bytes": bytes.fromhex,
    "uuid": UUID,
    "categories": pd.CategoricalDtype,
    "multi_index": pd.MultiIndex.from_arrays,
    "index": _index,
    "series": lambda values, index: pd.Series(values, dtype=values.dtype).set_axis(index),
    "frame": _frame,
}
