"""Arithmetic and comparisons on a table's columns. They are parsed and walked, and never run.

Everything is a float: true is 1, false is 0 and unknown is NaN.
"""

import ast
import operator
import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from ..._data import CATEGORY, DURATION, TEXT, TIME, Columns, listed
from ..._persist import lasting_state

_Compiled = Callable[[np.ndarray], np.ndarray]

_LONGEST = 2000
_TOKEN = re.compile(r"""('(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")|`([^`]*)`|([&|~])""")
_WORDS = {"&": " and ", "|": " or ", "~": " not "}  # which bind loosely, as in pandas' query
_ARITHMETIC: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}
_COMPARISONS: dict[type, Callable[..., Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": np.abs,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "log": np.log,
    "log10": np.log10,
    "log1p": np.log1p,
    "floor": np.floor,
    "ceil": np.ceil,
    "round": np.rint,
}
_EXTREMES: dict[str, Callable[..., Any]] = {"min": np.minimum, "max": np.maximum}


@dataclass(frozen=True, eq=False)
class Expression:
    """`text`, as a function of rows coded by `columns`. `source` names it in errors."""

    text: str
    columns: Columns
    source: str

    @classmethod
    def of(cls, text: Any, columns: Columns, source: str) -> "Expression":
        if not isinstance(text, str):
            raise TypeError(
                f"{source} must be an expression in text, such as 'a / b' or \"job == 'yes'\", "
                f"not {type(text).__name__}."
            )
        expression = cls(text, columns, source)
        expression(np.empty((0, len(columns))))  # which finds its faults
        return expression

    @property
    def inputs(self) -> list[int]:
        return sorted(self._compiler.inputs)

    @property
    def is_condition(self) -> bool:
        root = self._compiler.root
        negated = isinstance(root, ast.UnaryOp) and isinstance(root.op, ast.Not)
        return negated or isinstance(root, ast.Compare | ast.BoolOp)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            result = self._compiler.function(values) + np.zeros(len(values))
        return np.where(np.isfinite(result), result, np.nan)

    def __getstate__(self) -> dict[str, Any]:
        return lasting_state(self)

    @cached_property
    def _compiler(self) -> "_Compiler":
        return _Compiler(self)


class _Compiler:
    def __init__(self, expression: Expression) -> None:
        self.expression, self.columns = expression, expression.columns
        self.inputs: set[int] = set()
        self.quoted: dict[str, str] = {}
        if len(expression.text) > _LONGEST:
            self.refuse(f"is longer than {_LONGEST:,} characters. Split it into derived columns.")
        try:
            self.root = ast.parse(_TOKEN.sub(self.plain, expression.text).strip(), mode="eval").body
            self.function = self.number(self.root)
        except (SyntaxError, RecursionError, MemoryError, OverflowError):
            self.refuse(
                "cannot be read. Compare with ==, put levels in quotes, and put a column's name in "
                "`backticks` if it has spaces or signs."
            )

    def refuse(self, fault: str) -> NoReturn:
        source, text = self.expression.source, self.expression.text
        raise ValueError(f"{source}, {text[:200]!r}, {fault}") from None

    def plain(self, token: re.Match[str]) -> str:
        if token[2] is None:
            return token[1] or _WORDS[token[3]]
        self.quoted[stand_in := f"_quoted_{len(self.quoted)}_"] = token[2]
        return f" {stand_in} "

    def place(self, node: ast.Name) -> int:
        name = self.quoted.get(node.id, node.id)
        for d, label in enumerate(self.columns.labels):
            # Python's parser normalises names, such as one with a micro sign.
            if str(label) == name or unicodedata.normalize("NFKC", str(label)) == name:
                if self.columns.kinds[d] == TEXT:
                    self.refuse(f"uses {name!r}, whose text is nearly unique.")
                self.inputs.add(d)
                return d
        self.refuse(
            f"names {name!r}, which is no column. The columns are {listed(self.columns.labels)}; "
            "put a level in quotes."
        )

    def number(self, node: ast.expr) -> _Compiled:
        match node:
            case ast.Constant(value=bool() | int() | float() as value):
                constant = np.array(float(value))
                return lambda values: constant
            case ast.Name():
                return self.column(self.place(node))
            case ast.UnaryOp(op=ast.Not()):
                return self.apply(_negation, node.operand)
            case ast.UnaryOp() if type(node.op) in _ARITHMETIC:
                return self.apply(_ARITHMETIC[type(node.op)], node.operand)
            case ast.BinOp() if type(node.op) in _ARITHMETIC:
                return self.apply(_ARITHMETIC[type(node.op)], node.left, node.right)
            case ast.BoolOp():
                return self.apply(_all if isinstance(node.op, ast.And) else _any, *node.values)
            case ast.Compare():
                pairs = zip(
                    [node.left, *node.comparators], node.ops, node.comparators, strict=False
                )
                tests = [self.comparison(*pair) for pair in pairs]
                return lambda values: _all(*(test(values) for test in tests))
            case ast.Call(func=ast.Name(id=name), args=[only], keywords=[]) if name in _FUNCTIONS:
                return self.apply(_FUNCTIONS[name], only)
            case ast.Call(func=ast.Name(id=name), args=[_, _, *_], keywords=[]) if (
                name in _EXTREMES
            ):
                return self.apply(lambda *terms: reduce(_EXTREMES[name], terms), *node.args)
        self.refuse(
            f"holds {ast.unparse(node)!r}. Use numbers, columns, + - * / **, comparisons, in, and, "
            f"or, not, and the functions {', '.join([*_FUNCTIONS, *_EXTREMES])}."
        )

    def apply(self, function: Callable[..., Any], *nodes: ast.expr) -> _Compiled:
        terms = [self.number(node) for node in nodes]
        return lambda values: function(*(term(values) for term in terms))

    def column(self, d: int) -> _Compiled:
        if self.columns.kinds[d] != CATEGORY:
            return lambda values: values[:, d]
        levels = self.columns.levels[d]
        if not all(isinstance(level, int | float) for level in levels):
            label = self.columns.labels[d]
            self.refuse(
                f"takes the category {label!r} for a number. Compare it with a level, as in "
                f"{label} == {levels[0]!r}."
            )
        return lambda values: _look_up(levels, values[:, d])

    def comparison(self, left: ast.expr, sign: ast.cmpop, right: ast.expr) -> _Compiled:
        if isinstance(sign, ast.In | ast.NotIn) and isinstance(
            right, ast.List | ast.Tuple | ast.Set
        ):
            tests = [self.comparison(left, ast.Eq(), item) for item in right.elts]
            outcome = _negation if isinstance(sign, ast.NotIn) else np.asarray
            return lambda values: outcome(_any(*(test(values) for test in tests)))
        if type(sign) not in _COMPARISONS:
            self.refuse("has a comparison that is not ==, !=, <, <=, >, >= or in [...].")
        compare = _COMPARISONS[type(sign)]
        first, second = self.operand(left, right, sign), self.operand(right, left, sign)

        def test(values: np.ndarray) -> np.ndarray:
            a, b = first(values), second(values)
            return np.where(np.isnan(a) | np.isnan(b), np.nan, compare(a, b))

        return test

    def operand(self, node: ast.expr, other: ast.expr, sign: ast.cmpop) -> _Compiled:
        """One side of a comparison. A category and its level are compared by their codes."""
        for name, literal in ((node, other), (other, node)):
            if not (isinstance(name, ast.Name) and isinstance(literal, ast.Constant)):
                continue
            d = self.place(name)
            is_level = self.columns.kinds[d] == CATEGORY and isinstance(sign, ast.Eq | ast.NotEq)
            if is_level or isinstance(literal.value, str):
                code = np.array(self.code(d, literal.value))
                return lambda values: values[:, d] if name is node else code
        return self.number(node)

    def code(self, d: int, literal: Any) -> float:
        kind, levels, label = self.columns.kinds[d], self.columns.levels[d], self.columns.labels[d]
        if kind == CATEGORY and literal in levels:
            return float(levels.index(literal))
        if kind == CATEGORY:
            self.refuse(f"names {literal!r}, which is no level of {label!r}: {listed(levels)}.")
        if kind in (TIME, DURATION) and not np.isnan(seconds := as_seconds(literal, kind)):
            return seconds
        self.refuse(f"compares {label!r} with {literal!r}, which is not a {kind}.")


def as_seconds(moment: Any, kind: str) -> float:
    """A date or a duration as `Columns` codes it, or NaN."""
    if kind == TIME:
        moment = pd.to_datetime(moment, utc=True, errors="coerce") - pd.Timestamp(0, tz="UTC")
    return float(pd.to_timedelta(moment, errors="coerce") / pd.Timedelta(seconds=1))


def _look_up(levels: list[Any], codes: np.ndarray) -> np.ndarray:
    is_level = (codes >= 0) & (codes < len(levels))
    return np.array([*levels, np.nan], float)[np.where(is_level, codes, -1).astype(np.intp)]


def _negation(truth: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(truth), np.nan, truth == 0)


def _all(*truths: np.ndarray) -> np.ndarray:
    """False if any is false, though others be unknown."""
    result = np.array(1.0)
    for truth in truths:
        result = np.where((result == 0) | (truth == 0), 0.0, result * np.sign(abs(truth)))
    return result


def _any(*truths: np.ndarray) -> np.ndarray:
    return _negation(_all(*map(_negation, truths)))
