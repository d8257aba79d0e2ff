"""Arithmetic and comparisons on a table's columns. They are parsed and walked, and never run.

Everything is a float: true is 1, false is 0 and unknown is NaN.
"""

import ast
import operator
import re
import unicodedata
from collections.abc import Callable
from functools import reduce
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from ..._base.errors import InputTypeError
from ..._data import CATEGORY, DURATION, TEXT, TIME, Columns, listed

_Compiled = Callable[[np.ndarray], np.ndarray]

_LONGEST = 20_000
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


class Expression:
    """`text`, as a function of rows coded by `columns`. `source` names it in errors.

    Each node of the syntax tree is compiled once and evaluated once.
    """

    def __init__(self, text: Any, columns: Columns, source: str) -> None:
        if not isinstance(text, str):
            raise InputTypeError(
                f"{source} must be an expression in text, such as 'a / b' or \"job == 'yes'\", "
                f"not {type(text).__name__}."
            )
        self.text, self.columns, self.source = text, columns, source
        self.inputs: set[int] = set()
        self._quoted: dict[str, str] = {}
        # Python's parser normalises names, such as one with a micro sign.
        names = [str(label) for label in columns.labels]
        self._places = {unicodedata.normalize("NFKC", name): d for d, name in enumerate(names)}
        self._places |= {name: d for d, name in enumerate(names)}
        try:
            if len(text) > _LONGEST:
                raise RecursionError
            root = ast.parse(_TOKEN.sub(self._plain, text).strip(), mode="eval").body
            self._function = self._number(root)
            self(np.empty((0, len(columns))))
        except (RecursionError, MemoryError):
            self._refuse("is too long or too deeply nested. Split it into derived columns.")
        except (SyntaxError, OverflowError):
            self._refuse(
                "cannot be read. Compare with ==, put levels in quotes, and put a column's name in "
                "backticks if it has spaces or signs."
            )
        is_negation = isinstance(root, ast.UnaryOp) and isinstance(root.op, ast.Not)
        self.is_condition = is_negation or isinstance(root, ast.Compare | ast.BoolOp)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            result = self._function(values) + np.zeros(len(values))
        return np.where(np.isfinite(result), result, np.nan)

    def _refuse(self, fault: str) -> NoReturn:
        raise ValueError(f"{self.source}, {self.text[:200]!r}, {fault}") from None

    def _plain(self, token: re.Match[str]) -> str:
        if token[2] is None:
            return token[1] or _WORDS[token[3]]
        self._quoted[stand_in := f"_quoted_{len(self._quoted)}_"] = token[2]
        return f" {stand_in} "

    def _place(self, node: ast.Name) -> int:
        name = self._quoted.get(node.id, node.id)
        if (d := self._places.get(name)) is None:
            self._refuse(
                f"names {name!r}, which is no column. The columns are "
                f"{listed(self.columns.labels)}; put a level in quotes."
            )
        if self.columns.kinds[d] == TEXT:
            self._refuse(f"uses {name!r}, whose text is nearly unique.")
        self.inputs.add(d)
        return d

    def _number(self, node: ast.expr) -> _Compiled:
        match node:
            case ast.Constant(value=bool() | int() | float() as value):
                return _constant(value)
            case ast.Name():
                return self._column(self._place(node))
            case ast.UnaryOp(op=ast.Not()):
                return self._apply(_negation, node.operand)
            case ast.UnaryOp() if type(node.op) in _ARITHMETIC:
                return self._apply(_ARITHMETIC[type(node.op)], node.operand)
            case ast.BinOp() if type(node.op) in _ARITHMETIC:
                return self._arithmetic(node)
            case ast.BoolOp():
                return self._apply(_all if isinstance(node.op, ast.And) else _any, *node.values)
            case ast.Compare():
                return self._comparisons(node)
            case ast.Call(func=ast.Name(id=name), args=[only], keywords=[]) if name in _FUNCTIONS:
                return self._apply(_FUNCTIONS[name], only)
            case ast.Call(func=ast.Name(id=name), args=[_, _, *_], keywords=[]) if (
                name in _EXTREMES
            ):
                return self._apply(lambda *terms: reduce(_EXTREMES[name], terms), *node.args)
        self._refuse(
            f"holds {ast.unparse(node)[:200]!r}. Use numbers, columns, + - * / **, comparisons, "
            f"in, and, or, not, and the functions {', '.join([*_FUNCTIONS, *_EXTREMES])}."
        )

    def _apply(self, function: Callable[..., Any], *nodes: ast.expr) -> _Compiled:
        terms = [self._number(node) for node in nodes]
        return lambda values: function(*(term(values) for term in terms))

    def _arithmetic(self, node: ast.expr) -> _Compiled:
        """A chain such as a + b - c is a loop, so that a long sum does not nest."""
        links = []
        while isinstance(node, ast.BinOp) and type(node.op) in _ARITHMETIC:
            links.append((_ARITHMETIC[type(node.op)], self._number(node.right)))
            node = node.left
        first = self._number(node)
        return lambda values: reduce(
            lambda total, link: link[0](total, link[1](values)), reversed(links), first(values)
        )

    def _column(self, d: int) -> _Compiled:
        if self.columns.kinds[d] != CATEGORY:
            return lambda values: values[:, d]
        levels = self.columns.levels[d]
        if not all(isinstance(level, int | float) for level in levels):
            label = self.columns.labels[d]
            self._refuse(
                f"takes the category {label!r} for a number. Compare it with a level, as in "
                f"{label} == {levels[0]!r}."
            )
        return lambda values: _look_up(levels, values[:, d])

    def _comparisons(self, node: ast.Compare) -> _Compiled:
        """Each operand is a term that is computed once, however many tests it is in."""
        terms: dict[object, _Compiled] = {}

        def tests(left: ast.expr, sign: ast.cmpop, right: ast.expr) -> list[tuple[Any, ...]]:
            if type(sign) in _COMPARISONS:
                return [(_COMPARISONS[type(sign)], *self._operands(left, sign, right, terms))]
            is_list = isinstance(right, ast.List | ast.Tuple | ast.Set)
            if not (is_list and isinstance(sign, ast.In | ast.NotIn)):
                self._refuse("has a comparison that is not ==, !=, <, <=, >, >= or in [...].")
            return [test for item in right.elts for test in tests(left, ast.Eq(), item)]  # type: ignore[attr-defined]

        lefts = [node.left, *node.comparators[:-1]]
        links = [
            (isinstance(sign, ast.NotIn), tests(left, sign, right))
            for left, sign, right in zip(lefts, node.ops, node.comparators, strict=True)
        ]

        def evaluate(values: np.ndarray) -> np.ndarray:
            found = {key: term(values) for key, term in terms.items()}
            truths = []
            for is_negated, options in links:
                truth = _any(*(_compared(test, found[a], found[b]) for test, a, b in options))
                truths.append(_negation(truth) if is_negated else truth)
            return _all(*truths)

        return evaluate

    def _operands(
        self, left: ast.expr, sign: ast.cmpop, right: ast.expr, terms: dict[object, _Compiled]
    ) -> list[object]:
        """The keys of both sides in `terms`. A category and its level are compared by codes."""
        for name, literal in ((left, right), (right, left)):
            if not (isinstance(name, ast.Name) and isinstance(literal, ast.Constant)):
                continue
            d = self._place(name)
            is_level = self.columns.kinds[d] == CATEGORY and isinstance(sign, ast.Eq | ast.NotEq)
            if is_level or isinstance(literal.value, str):
                terms[d] = operator.itemgetter((slice(None), d))
                terms[d, literal] = _constant(self._code(d, literal.value))
                return [d if side is name else (d, literal) for side in (left, right)]
        for side in (left, right):
            if side not in terms:
                terms[side] = self._number(side)
        return [left, right]

    def _code(self, d: int, literal: Any) -> float:
        kind, levels, label = self.columns.kinds[d], self.columns.levels[d], self.columns.labels[d]
        if kind == CATEGORY and literal in levels:
            return float(levels.index(literal))
        if kind == CATEGORY:
            self._refuse(f"names {literal!r}, which is no level of {label!r}: {listed(levels)}.")
        if kind in (TIME, DURATION) and not np.isnan(seconds := as_seconds(literal, kind)):
            return seconds
        self._refuse(f"compares {label!r} with {literal!r}, which is not a {kind}.")


def as_seconds(moment: Any, kind: str) -> float:
    """A date or a duration as `Columns` codes it, or NaN."""
    if kind == TIME:
        moment = pd.to_datetime(moment, utc=True, errors="coerce") - pd.Timestamp(0, tz="UTC")
    return float(pd.to_timedelta(moment, errors="coerce") / pd.Timedelta(seconds=1))


def _look_up(levels: list[Any], codes: np.ndarray) -> np.ndarray:
    is_level = (codes >= 0) & (codes < len(levels))
    return np.array([*levels, np.nan], float)[np.where(is_level, codes, -1).astype(np.intp)]


def _constant(value: float) -> _Compiled:
    constant = np.array(float(value))
    return lambda values: constant


def _compared(test: Callable[..., Any], a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(a) | np.isnan(b), np.nan, test(a, b))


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
