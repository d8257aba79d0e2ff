"""The library's messages, in the words of the command line.

A message names a setting as Python code would: `scale=`, `header=False`, `skip_lines=[3, 4]`, or
first of all in "n_jobs must be ...". Each flag is stored under the name of the argument that it
sets, so one rule rewrites them all, and the library need not know of any flag.
"""

import argparse
import ast
import re
import shlex
from collections.abc import Iterable
from typing import Any

_QUOTED = r"""(?<!\w)(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")(?!\w)"""
_SCALAR = rf"(?:{_QUOTED}|-?\d+(?:\.\d+)?|True|False)"
_VALUE = rf"{_SCALAR}|\[{_SCALAR}(?:, {_SCALAR})*\]"
_END = r"(?=[.,;)]*(?:\s|$))"
# Quoted text comes from the user's file. It is matched first, so that it is passed over.
_SETTING = re.compile(
    rf"""{_QUOTED}
    | \w+\(\.\.\.,[ ](?P<in_call>\w+)=\)
    | (?<!\S)(?P<assigned>[a-z_]+)=(?P<value>{_VALUE.replace(" ", "[ ]")})?{_END}
    | (?<!\S)(?P<snake_case>[a-z]+(?:_[a-z]+)+){_END}
    | (?:^|(?<=:[ ]))(?P<subject>[a-z]+)(?=[ ](?:must|lists)[ ])
    """,
    re.VERBOSE,
)
_SENTENCE = re.compile(rf"(?:{_QUOTED}|.)+?(?:\.(?= [A-Z])|$)", re.DOTALL)
_ADVICE = re.compile(r" (?:Pass|Raise|Lower|Set|Use) ")


class Wording:
    """Rewrites messages for a command with these flags."""

    def __init__(self, flags: Iterable[argparse.Action]) -> None:
        self._flags = {flag.dest: flag for flag in flags if flag.option_strings}

    def reword(self, message: str) -> str:
        """Name flags in place of arguments, and leave out advice that only Python can follow."""
        kept = filter(self._can_be_followed, _SENTENCE.findall(message))
        return _SETTING.sub(self._as_flag, "".join(kept))

    def _can_be_followed(self, sentence: str) -> bool:
        names = filter(None, map(_name, _SETTING.finditer(sentence)))
        return not _ADVICE.match(sentence) or all(name in self._flags for name in names)

    def _as_flag(self, found: re.Match[str]) -> str:
        if (flag := self._flags.get(_name(found))) is None:
            return found[0]
        name = next(option for option in flag.option_strings if option.startswith("--"))
        if found["value"] is None:
            return name
        value = ast.literal_eval(found["value"])
        if isinstance(value, bool):
            return name if value else f"--no-{name[2:]}"
        values: list[Any] = value if isinstance(value, list) else [value]
        # A flag with no type takes its text whole, and is repeated for a list.
        typed = values if flag.type is None else [",".join(map(str, values))]
        return " ".join(f"{name} {_for_shell(str(text))}" for text in typed)


def _name(found: re.Match[str]) -> str:
    return found["in_call"] or found["assigned"] or found["snake_case"] or found["subject"] or ""


def _for_shell(text: str) -> str:
    """A lone mark is quoted too, or it would pass for the sentence's own."""
    return f"'{text}'" if text in (".", ",") else shlex.quote(text)
