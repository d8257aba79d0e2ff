"""How much of the machine this process may use."""

from .affinity import unpinned
from .limits import cpu_limit, memory_limit

__all__ = ["cpu_limit", "memory_limit", "unpinned"]
