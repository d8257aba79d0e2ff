"""Model formulas such as `y ~ x * z + I(x ** 2)`. They are parsed, and never run."""

import re
from typing import NoReturn

import numpy as np

from ..._base.errors import InputError
from ..._data import CATEGORY, Columns
from ..constraints import Expression

# A term is a product of factors, each of which is named by its text.
Term = frozenset[str]

_TOKEN = re.compile(r"""\s*(`[^`]*`|'[^']*'|"[^"]*"|\*\*|[\w.]+|\S)""")
_WRAPPER = re.compile(r"(C|factor|as\.factor|Q|I)\((.*)\)", re.DOTALL)
_KEYWORDS = {"and", "or", "not", "in"}
_MOST_TERMS = 500


class Formula:
    """`response` is the left side. The right side is expanded as R and statsmodels expand it."""

    def __init__(self, text: str, columns: Columns) -> None:
        self.text, self.columns = text, columns
        self._names = {str(label): d for d, label in enumerate(columns.labels)}
        self._factors: dict[str, Expression | int] = {}
        left, sign, right = text.partition("~")
        if not sign or not left.strip():
            self._refuse("needs an outcome, a ~ and terms, as in 'y ~ x * z'.")
        self.response = self._factor(left.strip())
        self._tokens = ["", *reversed(_TOKEN.findall(right))]
        try:
            terms = self._sum()
        except RecursionError:
            self._refuse("is too deeply nested.")
        if self._tokens[-1]:
            self._refuse(f"cannot be read at {self._tokens[-1]!r}.")
        self.terms = [[self._factors[name] for name in sorted(term)] for term in terms if term]
        self.inputs = set().union(*(inputs_of(factor) for term in self.terms for factor in term))
        if not self.terms:
            self._refuse("has no terms.")

    def levels(self, values: np.ndarray) -> dict[int, np.ndarray]:
        """The values that each categorical factor takes in some rows."""
        chosen = (factor for term in self.terms for factor in term if isinstance(factor, int))
        return {d: np.unique(values[~np.isnan(values[:, d]), d]) for d in chosen}

    def matrix(self, values: np.ndarray, levels: dict[int, np.ndarray]) -> np.ndarray:
        """Rows x terms, with an indicator for every level. A cell that does not apply gives 0."""
        blocks = []
        for term in self.terms:
            block = np.ones((1, len(values)))
            for factor in term:
                own = (
                    values[:, factor] == levels[factor][:, None]
                    if isinstance(factor, int)
                    else factor(values)[None]
                )
                block = (block[:, None] * own).reshape(-1, len(values))
            blocks.append(block)
        return np.nan_to_num(np.vstack(blocks)).T

    def _refuse(self, fault: str) -> NoReturn:
        raise InputError(f"`analysis={self.text[:200]!r}` {fault}") from None

    def _sum(self) -> list[Term]:
        terms = [] if self._tokens[-1] == "-" else self._product()
        while self._tokens[-1] in ("+", "-"):
            is_added, others = self._tokens.pop() == "+", self._product()
            terms = self._distinct(
                terms + others if is_added else [t for t in terms if t not in others]
            )
        return terms

    def _product(self) -> list[Term]:
        terms = self._interaction()
        while self._tokens[-1] in ("*", "/"):
            is_crossed, others = self._tokens.pop() == "*", self._interaction()
            outer = terms if is_crossed else [frozenset().union(*terms)]
            terms = self._distinct(terms + others * is_crossed + self._crossed(outer, others))
        return terms

    def _interaction(self) -> list[Term]:
        terms = self._power()
        while self._tokens[-1] == ":":
            self._tokens.pop()
            terms = self._crossed(terms, self._power())
        return terms

    def _power(self) -> list[Term]:
        base = terms = self._atom()
        if self._tokens[-1] in ("**", "^"):
            self._tokens.pop()
            if not self._tokens[-1].isdecimal():
                self._refuse("needs a whole number after **. For a power, write I(x ** 0.5).")
            for _ in range(min(int(self._tokens.pop()), len(base)) - 1):
                terms = self._distinct(terms + self._crossed(terms, base))
        return terms

    def _atom(self) -> list[Term]:
        if (token := self._tokens.pop()) == "(":
            terms = self._sum()
            if self._tokens.pop() != ")":
                self._refuse("lacks a closing bracket.")
            return terms
        if token in ("0", "1"):
            return [frozenset()]
        if not token or not (token[0] in "`_" or token[0].isalnum()):
            self._refuse(f"lacks a term before {token!r}." if token else "ends too soon.")
        inner, depth = list[str](), 0
        while depth or (not inner and self._tokens[-1] == "("):  # a function's arguments
            if not self._tokens[-1]:
                self._refuse("lacks a closing bracket.")
            inner.append(self._tokens.pop())
            depth += (inner[-1] == "(") - (inner[-1] == ")")
        name = token + "".join(f" {t} " if t in _KEYWORDS else t for t in inner)
        self._factors[name] = self._factor(name)
        return [frozenset([name])]

    def _factor(self, text: str) -> Expression | int:
        """A category's position, or an expression."""
        wrapper, inner = found.groups() if (found := _WRAPPER.fullmatch(text)) else ("", text)
        is_levelled = wrapper in ("C", "factor", "as.factor")
        if is_levelled or wrapper == "Q":  # what follows a comma only names the reference level
            inner = inner.partition(",")[0] if is_levelled else inner
        name = inner.strip().strip("`'\"")
        if (d := self._names.get(name)) is not None:
            if is_levelled or self.columns.kinds[d] == CATEGORY:
                return d
            inner = f"`{name}`"
        return Expression(
            re.sub(r"\b(np|numpy)\.", "", inner).replace("^", "**"),
            self.columns,
            "A term of the analysis",
        )

    def _crossed(self, first: list[Term], second: list[Term]) -> list[Term]:
        return self._distinct([a | b for a in first for b in second])

    def _distinct(self, terms: list[Term]) -> list[Term]:
        if len(terms := list(dict.fromkeys(terms))) > _MOST_TERMS:
            self._refuse(f"has more than {_MOST_TERMS} terms.")
        return terms


def inputs_of(factor: Expression | int) -> set[int]:
    return {factor} if isinstance(factor, int) else factor.inputs
