"""Faults in ratings for which a caller, such as the file reader, has a hint of its own."""

from .._base.errors import InputError


class TooManyLevelsError(InputError):
    """The ratings fit no even scale."""


class NotANumberError(InputError):
    """A rating is a word, and the scale is numeric."""


class ConflictError(InputError):
    """A pair has two different ratings."""


class MissingIdError(InputError):
    """A row has no user or no item."""


class NoRatingsError(InputError):
    """A file has users and items, as clicks do, but no column of ratings."""
