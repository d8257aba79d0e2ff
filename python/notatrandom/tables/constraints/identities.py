"""Relations that every known row obeys: exact sums, blocks of indicators, and near-copies.

Columns are named by their positions in the table, and rows are coded as by `Columns`.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

_FEWEST_ROWS = 20
_FEWEST_EXCEPTIONS = 5  # rows in which a column leaves its commonest value
_FALSE_POSITIVES = 1e-3  # the probability that any independent columns pass for a block
_MOST_TERMS = 100
_WORTH_A_LOOK = 0.25  # the share of a column's variance that the other columns' fills leave
_EXACT = 1e-5
_NEAR = 0.12  # of the mean absolute deviation


@dataclass(frozen=True, eq=False)
class Indicators:
    """Columns of 0 and 1 with at most one 1 in a row, or if `exhaustive` exactly one."""

    members: list[int]
    exhaustive: bool

    def possible(self, known: np.ndarray) -> np.ndarray:
        """Rows x outcomes that the known cells allow. The last outcome is that no member is 1."""
        cells = known[:, self.members]
        is_open = ~(cells == 1).any(axis=1, keepdims=True)
        members = (cells == 1) | (np.isnan(cells) & is_open)
        is_last_resort = ~members.any(axis=1, keepdims=True)
        return np.hstack([members, is_last_resort if self.exhaustive else is_open])

    def deduce(self, known: np.ndarray) -> None:
        possible = self.possible(known)
        rows = possible.sum(axis=1) == 1
        cells = known[:, self.members]
        known[:, self.members] = np.where(np.isnan(cells) & rows[:, None], possible[:, :-1], cells)

    def choose(self, values: np.ndarray, known: np.ndarray, probabilities: np.ndarray) -> None:
        """Fill the block with its likeliest possible outcome, given each member's mean."""
        probabilities = np.column_stack([probabilities, 1 - probabilities.sum(axis=1)])
        outcomes = np.where(self.possible(known), probabilities, -np.inf).argmax(axis=1)
        cells = known[:, self.members]
        chosen = outcomes[:, None] == np.arange(len(self.members))
        values[:, self.members] = np.where(np.isnan(cells), chosen, cells)


def find_indicators(known: np.ndarray, binary: list[int]) -> list[Indicators]:
    """The blocks that the known rows prove.

    Independent columns would have broken a block in m rows on average, and keep it with the
    probability exp(-m). Only rows that know both columns of a pair count towards m, so a column
    that is unknown wherever another is 1 proves nothing.
    """
    ones, seen = 1.0 * (known[:, binary] == 1), 1.0 * ~np.isnan(known[:, binary])
    together, beside = seen.T @ seen, ones.T @ seen
    clashes = beside * beside.T / np.maximum(together, 1)
    is_apart = (ones.T @ ones == 0) & (together >= _FEWEST_ROWS) & (clashes > 0)
    enough = math.log(max(math.comb(len(binary), 2), 1) / _FALSE_POSITIVES)

    def is_exhaustive(block: list[int]) -> bool:
        rows = ones[np.ix_(seen[:, block].all(axis=1), block)]
        if len(rows) < _FEWEST_ROWS or not rows.any(axis=1).all() or not rows.any(axis=0).all():
            return False
        shares = rows.mean(axis=0)
        exactly_one = np.prod(1 - shares) * (shares / (1 - shares)).sum()
        return bool(len(rows) * (1 - exactly_one) >= enough)

    open_blocks: list[list[int]] = []
    found = []
    for i in range(len(binary)):
        block = next((block for block in open_blocks[::-1] if is_apart[i, block].all()), None)
        if block is None:
            open_blocks.append([i])
            continue
        block.append(i)
        if is_exhaustive(block):
            open_blocks.remove(block)
            found.append(Indicators([binary[i] for i in block], True))
    clashes *= is_apart
    for block in open_blocks:
        while block and (expected := clashes[np.ix_(block, block)].sum(axis=1)).min() < enough:
            del block[expected.argmin()]
        if block:
            found.append(Indicators([binary[i] for i in block], False))
    return found


@dataclass(frozen=True, eq=False)
class Combination:
    """Column `result` is, exactly or nearly, `constant` plus the `terms` times their `slopes`."""

    result: int
    terms: list[int]
    slopes: np.ndarray
    constant: float

    @property
    def members(self) -> list[int]:
        return [*self.terms, self.result]

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return self.constant + (values[:, self.terms] * self.slopes).sum(axis=1)

    def deduce(self, known: np.ndarray, ranges: np.ndarray) -> None:
        """Settle the cell of each row that lacks one member alone."""
        rows = np.isnan(known[:, self.members]).sum(axis=1) == 1
        values = np.nan_to_num(known[rows])
        self.balance(values, np.isnan(known[rows]), ranges)
        known[np.ix_(rows, self.members)] = values[:, self.members]

    def balance(self, values: np.ndarray, free: np.ndarray, ranges: np.ndarray) -> None:
        """Make the relation exact by changing `free` cells: the result if it is, else the terms.

        Each term in turn takes its share of what is left, in steps of its unit, and such that the
        later ones can stay in range. `ranges` has the lowest, highest and unit of each column.
        """
        low, high, units = ranges[:, self.terms]
        follows = free[:, self.result]
        if (floor := ranges[0, self.result]) >= 0:  # as the last of some shares is never negative
            is_short = follows & (self(values) < 0) & free[:, self.terms].any(axis=1)
            values[is_short, self.result], follows = floor, follows & ~is_short
        cells, movable = values[:, self.terms], free[:, self.terms] & ~follows[:, None]
        sizes = np.where(low >= 0, abs(cells) + 1e-6 * (high - low), high - low)  # amounts pro rata
        sizes = sizes * abs(self.slopes) * movable
        room = np.sort([(end - cells) * self.slopes * movable for end in (low, high)], axis=0)
        rest = values[:, self.result] - self(values)
        for k, slope in enumerate(self.slopes):
            later = sizes[:, k + 1 :].sum(axis=1)
            least, most = room[:, :, k + 1 :].sum(axis=2)
            change = np.clip(
                rest * sizes[:, k] / (sizes[:, k] + later + 1e-300), rest - most, rest - least
            )
            cell = np.clip(cells[:, k] + change / slope, low[k], high[k])
            cell = np.rint(cell / units[k]) * units[k] if units[k] else cell
            last = np.maximum(cells[:, k] + rest / slope, 0 if low[k] >= 0 else -np.inf)
            cell = np.where(movable[:, k], np.where(later > 0, cell, last), cells[:, k])
            rest = rest - slope * (cell - cells[:, k])
            values[:, self.terms[k]] = cell
        self.compute(values, free[:, self.result], ranges)

    def compute(self, values: np.ndarray, rows: np.ndarray, ranges: np.ndarray) -> None:
        """Write the result into these rows, free of the rounding errors of the sum."""
        results, (low, high, unit) = self(values[rows]), ranges[:, self.result]
        tidy = np.rint(results / unit) * unit if unit else np.maximum(results, min(low, 0))
        is_near = abs(tidy - results) < _EXACT * (high - low)
        values[rows, self.result] = np.where(is_near, tidy + 0.0, results)


def find_combinations(
    known: np.ndarray, filled: np.ndarray, places: list[int], computed: Collection[int]
) -> tuple[list[Combination], list[Combination]]:
    """The exact relations among these columns, shortest first, and the near ones.

    No exact result is a term of another. Where there is a choice it is a `computed` column, or a
    total. Complete rows may be too few to regress on all columns, so `filled`, a sample of the
    rows, ranks the terms.
    """
    exact: list[Combination] = []
    places = [d for d in places if np.ptp(filled[:, d]) > 0]
    while True:
        near, shortest = [], None
        for d, ranked in _likely_terms(filled, places):
            relation, miss = _regress(known[:: len(known) // len(filled)], d, ranked)
            if relation is not None and miss < _EXACT and _is_proven(relation, known):
                shortest = relation
                break
            if relation is not None and _EXACT <= miss < _NEAR:
                near.append(relation)
        if shortest is None:
            return sorted(exact, key=lambda relation: len(relation.terms)), near
        found = _solved_for_total(shortest, known, computed)
        exact = [*(_substituted(relation, found) for relation in exact), found]
        places.remove(found.result)


def _is_proven(relation: Combination, known: np.ndarray) -> bool:
    """Whether every row that knows all members obeys it, and none implies a negative amount."""
    cells = known[:, relation.members]
    tolerance = 10 * _EXACT * np.nanstd(cells[:, -1])
    if (abs(relation(known) - cells[:, -1]) > tolerance).any():
        return False
    weights, cells = np.append(relation.slopes, -1.0), cells[np.isnan(cells).sum(axis=1) == 1]
    absent = np.isnan(cells).argmax(axis=1)
    implied = -(relation.constant + np.nan_to_num(cells) @ weights) / weights[absent]
    is_amount = np.nanmin(known[:, relation.members], axis=0) >= 0
    return not (is_amount[absent] & (implied * abs(weights[absent]) < -tolerance)).any()


def _likely_terms(filled: np.ndarray, places: list[int]) -> list[tuple[int, list[int]]]:
    """Each column that the others nearly determine, with them in order of partial correlation."""
    if not 1 < len(places) <= 20 * _MOST_TERMS:
        return []
    precision = np.linalg.inv(np.corrcoef(filled[:, places].T) + 1e-3 * np.eye(len(places)))
    scales = np.sqrt(precision.diagonal())
    return [
        (places[i], [places[k] for k in np.argsort(-abs(precision[i]) / scales) if k != i])
        for i in np.argsort(-scales)[:_MOST_TERMS]
        if scales[i] ** -2 < _WORTH_A_LOOK
    ]


def _regress(known: np.ndarray, d: int, ranked: list[int]) -> tuple[Combination | None, float]:
    """A short combination of leading `ranked` columns for column d, and its relative miss."""
    ranked = ranked[:_MOST_TERMS]
    complete = np.logical_and.accumulate(~np.isnan(known[:, [d, *ranked]]), axis=1).sum(axis=0)
    n_terms = np.count_nonzero(complete[1:] >= _FEWEST_ROWS + np.arange(len(ranked)))
    terms = ranked[:n_terms]
    least = _least_squares(known, d, terms)[1]
    if least >= _NEAR:
        return None, least
    # The fewest terms that will do: what others add to a near-copy is left to its donors.
    for n in range(1, n_terms + 1):
        _, miss, shares = _least_squares(known, d, terms[:n])
        if miss < (_EXACT if least < _EXACT else _NEAR):
            break
    terms = [terms[k] for k in np.flatnonzero(shares > max(miss / 2, _EXACT))]
    return _least_squares(known, d, terms, tidy=True)[:2]


def _least_squares(
    known: np.ndarray, d: int, terms: list[int], *, tidy: bool = False
) -> tuple[Combination | None, float, np.ndarray]:
    """The fit, and its miss and each term's spread relative to that of column d."""
    rows = known[~np.isnan(known[:, [d, *terms]]).any(axis=1)]
    y, X = rows[:, d], rows[:, terms]
    if not terms or np.count_nonzero(y != np.median(y)) < _FEWEST_EXCEPTIONS:
        return None, np.inf, np.empty(0)
    centred, spread = X - X.mean(axis=0), abs(y - np.median(y)).mean()
    scales = np.where(np.ptp(X, axis=0) > 0, centred.std(axis=0), 1.0)
    slopes = np.linalg.lstsq(centred / scales, y - y.mean(), rcond=1e-9)[0] / scales

    def miss(slopes: np.ndarray) -> float:
        residuals = y - y.mean() - centred @ slopes
        freedom = np.sqrt(len(y) / (len(y) - len(terms) - 1))
        return float(freedom * abs(residuals - np.median(residuals)).mean() / spread)

    if tidy:  # as sums and differences have whole slopes
        allowed = max(1.1 * miss(slopes), _EXACT / 2)
        rounded = (np.round(slopes, decimals) for decimals in (0, 2, 4))
        slopes = next((s for s in rounded if s.all() and miss(s) <= allowed), slopes)
    constant = float(np.median(y - X @ slopes))
    constant = 0.0 if abs(constant) < _EXACT * spread else constant
    return Combination(d, terms, slopes, constant), miss(slopes), abs(slopes) * scales / spread


def _solved_for_total(
    relation: Combination, known: np.ndarray, computed: Collection[int]
) -> Combination:
    members, weights = relation.members, np.append(relation.slopes, -1.0)
    spreads = abs(weights) * np.nanstd(known[:, members], axis=0)

    def merit(k: int) -> tuple[bool, bool, float]:
        is_total = np.count_nonzero(weights * weights[k] > 0) == 1
        return members[k] in computed, is_total, spreads[k]

    k = max(range(len(members)), key=merit)
    terms = members[:k] + members[k + 1 :]
    slopes = np.delete(weights, k) / -weights[k]
    return Combination(members[k], terms, slopes, relation.constant / -weights[k] + 0.0)


def _substituted(relation: Combination, inner: Combination) -> Combination:
    slopes = dict(zip(relation.terms, relation.slopes, strict=True))
    factor = slopes.pop(inner.result, 0.0)
    for d, slope in zip(inner.terms, inner.slopes, strict=True):
        slopes[d] = slopes.get(d, 0.0) + factor * slope
    terms = [d for d, slope in slopes.items() if abs(slope) > 1e-12]
    constant = relation.constant + factor * inner.constant
    return Combination(relation.result, terms, np.array([slopes[d] for d in terms]), constant)
