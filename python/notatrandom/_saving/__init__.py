"""The model file, its upgrade steps, and atomic writes."""

from .atomic import PathLike, replacing
from .model_file import ModelFileError, load, save_model
from .registry import lasting_state, retired, savable
from .upgrades import Attributes, Upgrade

__all__ = [
    "Attributes",
    "ModelFileError",
    "PathLike",
    "Upgrade",
    "lasting_state",
    "load",
    "replacing",
    "retired",
    "savable",
    "save_model",
]
