"""The model file, its migrations, and atomic writes."""

from .archive import ModelFileError, load, save_model
from .atomic import PathLike, replacing
from .state import lasting_state

__all__ = ["ModelFileError", "PathLike", "lasting_state", "load", "replacing", "save_model"]
