"""The terminal: results go to standard output, all else to standard error, and signals stop us."""

import io
import os
import signal
import sys
import threading
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn, TextIO

STREAM = "-"  # in place of a file's name


def prepare_streams() -> None:
    """A character that the terminal lacks is shown by its code."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def say(message: str) -> None:
    with suppress(OSError):  # there is nowhere left to report it
        print("notatrandom:", *message.splitlines(), file=sys.stderr, flush=True)


def announce(step: str, arguments: Namespace) -> None:
    """Name a step that may take long and has no progress bar."""
    if arguments.verbose:
        say(f"{step} ...")


def show(text: object) -> None:
    with standard_output() as stream:
        print(text, file=stream)


@contextmanager
def standard_output() -> Iterator[TextIO]:
    """Flushed at the end, so that a full disk is reported like any other mistake."""
    try:
        yield sys.stdout
        sys.stdout.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        discard_output()
        raise OSError(f"Cannot write to standard output: {error.strerror}.") from error


def discard_output() -> None:
    """Keep Python from failing again, with a traceback, when it flushes at exit."""
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), sys.stdout.fileno())


class Stopped(KeyboardInterrupt):
    """A signal asked the process to end."""

    def __init__(self, number: int) -> None:
        self.status = 128 + number


def _stop(number: int, _: object) -> NoReturn:
    raise Stopped(number)


@contextmanager
def stopping_cleanly() -> Iterator[None]:
    """End on `kill` or a closed terminal as on Ctrl-C, which lets writers remove their drafts.

    Signals that are ignored, as under `nohup`, or that have a handler are left alone.
    """
    numbers = [
        number
        for number in signal.Signals
        if number.name in ("SIGTERM", "SIGHUP")
        and signal.getsignal(number) == signal.SIG_DFL
        and threading.current_thread() is threading.main_thread()
    ]
    for number in numbers:
        signal.signal(number, _stop)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)
