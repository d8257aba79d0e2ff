"""The classifiers."""

from .step import Step

STEPS: dict[str, Step] = {}
