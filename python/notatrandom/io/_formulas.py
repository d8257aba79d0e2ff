"""Text that a spreadsheet would run as a formula, and the apostrophe that keeps it text."""

import re

from ._numbers import is_number

# Apostrophes do not count, so that text which starts with one survives the round trip too.
_START = re.compile(r"'*\s*[-+=@]")


def is_formula(text: str) -> bool:
    """A number is none, and neither are signs alone, such as the levels - and ++."""
    if not _START.match(text):
        return False
    bare = text.strip().strip("'").strip()
    return bool(bare.strip("-+=@")) and not is_number(bare)


def inert(text: str) -> str:
    return f"'{text}" if is_formula(text) else text


def revived(texts: list[str]) -> list[str]:
    """The reverse of `inert`. Beside a live formula, an apostrophe is the text's own."""
    if "'" not in "".join(texts) or any(text[:1] != "'" and is_formula(text) for text in texts):
        return texts
    return [text[1:].strip() if is_formula(text) else text for text in texts]
