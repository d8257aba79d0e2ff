"""The model file, its upgrade steps, and atomic writes."""

from .atomic import PathLike, replacing
from .codec import lasting_state, savable
from .model_file import ModelFileError, load, save_model

__all__ = [
    "ModelFileError",
    "PathLike",
    "lasting_state",
    "load",
    "replacing",
    "savable",
    "save_model",
]
