"""Faults in ratings for which a caller, such as the file reader, has a cure of its own."""


class TooManyLevelsError(ValueError):
    """The ratings fit no even scale."""


class NotANumberError(ValueError):
    """A rating is a word, and the scale is numeric."""


class ConflictError(ValueError):
    """A pair has two different ratings."""


class MissingIdError(ValueError):
    """A row has no user or no item."""
