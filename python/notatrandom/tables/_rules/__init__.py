"""What the user knows of a table: its design, and rules that every completed row must obey."""

from ._expressions import Expression
from ._reading import positions, read_rules
from ._reconciling import reconcile
from ._rules import Rules

__all__ = ["Expression", "Rules", "positions", "read_rules", "reconcile"]
