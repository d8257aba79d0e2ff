"""The texts that stand for a gap."""

# In any column.
GAP_MARKS = frozenset(
    {"", "?", "NA", "N/A", "n/a", "NaN", "nan", "NAN", "NULL", "null", "<NA>", "NaT", r"\N"}
    | {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"}
)
# Where everything else is a number. They are possible levels of a category.
GAP_MARKS_AMONG_NUMBERS = frozenset({".", "..", "-", "--", "\u2013", "\u2014", "na", "n.a."})

_SUSPECTS = {mark.lower() for mark in GAP_MARKS | GAP_MARKS_AMONG_NUMBERS} | {"none", "missing"}


def looks_like_a_gap(text: str) -> bool:
    """Looser than the lists above, since it only decides whether to warn."""
    return text.strip().lower() in _SUSPECTS
