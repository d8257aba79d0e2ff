"""The `notatrandom` command.

`_commands` declares each command's flags, and names the function that does its work. That is
imported only once the line has been parsed.
"""

import sys
import warnings
from collections.abc import Sequence
from pkgutil import resolve_name

from .._base.errors import Explained
from ._console import Stopped, discard_output, prepare_streams, say, stopping_cleanly
from ._parser import parse

_MISTAKE = 2
# As a shell reports a process that SIGINT or SIGPIPE ended.
_INTERRUPTED, _CLOSED_PIPE = 130, 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. A user's mistake gets one line and status 2."""
    prepare_streams()
    arguments = parse(sys.argv[1:] if argv is None else argv)
    reword = arguments.wording.reword
    try:
        with stopping_cleanly(), arguments.wording.applied(), warnings.catch_warnings():
            warnings.showwarning = lambda text, *_, **__: say(f"warning: {reword(text)}")
            resolve_name(f"{__name__}.{arguments.run}")(arguments)
    except BrokenPipeError:
        discard_output()
        return _CLOSED_PIPE
    except (OSError, ValueError, TypeError, ImportError, MemoryError) as error:
        say(f"error: {reword(_describe(error))}")
        return _MISTAKE
    except KeyboardInterrupt as stop:
        say("interrupted; no file was left half written")
        return stop.status if isinstance(stop, Stopped) else _INTERRUPTED
    return 0


def _describe(error: Exception) -> Exception | str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, MemoryError) and not isinstance(error, Explained):
        return "The memory ran out. Use part of the data, or a larger machine."
    return error
