"""Refusing a mixture that cannot fit in memory."""

from ..._base.cells import Cells
from ..._base.checks import check_memory
from ..._base.errors import InputError

_MAX_SLOTS = 2**31 - 2  # the core numbers them in 32 bits


def require_room_for_margins(n_items: int, n_levels: int) -> None:
    task, hint = f"{n_items:,} items on {n_levels} levels", "Drop rare items, or bin the ratings."
    if n_items * (n_levels + 1) > _MAX_SLOTS:
        raise InputError(
            f"{task} are too many: items x (levels + 1) is at most {_MAX_SLOTS:,}.", hint
        )
    check_memory(64 * n_items * n_levels, task, hint)


def require_room_for_em(cells: Cells, n_slots: int, n_components: int) -> None:
    """Accelerated EM holds about eight tables of slots, and two indexes of the cells."""
    n_rows = n_slots + cells.n_items
    check_memory(
        8 * n_components * (8 * n_rows + cells.n_users) + 6 * len(cells.codes),
        f"A mixture of {n_components:,} components on {cells.n_items:,} items",
        "Lower `n_components`.",
    )
