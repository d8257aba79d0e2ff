"""Ending on `kill` or a closed terminal as on Ctrl-C, which lets writers remove their drafts."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn


class Stopped(KeyboardInterrupt):
    """A signal asked the process to end."""

    def __init__(self, number: int) -> None:
        self.status = 128 + number


def _stop(number: int, _: object) -> NoReturn:
    raise Stopped(number)


@contextmanager
def stopping_cleanly() -> Iterator[None]:
    """Signals that are ignored, as under `nohup`, or that have a handler are left alone."""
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
