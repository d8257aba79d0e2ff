"""What every completed row must obey: the user's rules, and what the known rows prove."""

from .enforce import Constraints
from .expressions import Expression
from .identities import Combination, Indicators, find_combinations, find_indicators
from .rules import Rules
from .settings import read_rules

__all__ = [
    "Combination",
    "Constraints",
    "Expression",
    "Indicators",
    "Rules",
    "find_combinations",
    "find_indicators",
    "read_rules",
]
