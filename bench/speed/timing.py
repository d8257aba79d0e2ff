"""Timing as ratios in one run, and peak memory."""

import ctypes
import gc
import hashlib
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

Work = Callable[[], object]
Measure = Callable[[], float]


def seconds(work: Work) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def seconds_per_step(fit: Callable[[int], object], few: int, many: int) -> float:
    """The time of one more iteration of `fit(n_iterations)`, with set-up left out."""
    return (seconds(lambda: fit(many)) - seconds(lambda: fit(few))) / (many - few)


def seconds_per_callback(fit: Callable[[Callable[..., None]], object]) -> float:
    """The mean time between the calls that `fit(callback)` makes, one after each iteration."""
    times: list[float] = []
    fit(lambda *_: times.append(time.perf_counter()))
    return (times[-1] - times[0]) / (len(times) - 1)


def interleaved_medians(measures: dict[str, Measure], repeats: int = 9) -> dict[str, float]:
    """Take the measures in turn, so that a drift in the machine's speed touches them all alike."""
    rounds = [{name: measure() for name, measure in measures.items()} for _ in range(repeats)]
    return {name: statistics.median(taken[name] for taken in rounds) for name in measures}


def share_of_ideal_speedup(measure: Callable[[int], float], repeats: int = 9) -> float:
    """The speed-up of `measure(n_threads)` on two threads, over that of independent hashing."""
    block = bytes(2**18)

    def control(n_threads: int) -> float:
        def hash_share(_: int) -> None:
            for _ in range(200 // n_threads):
                hashlib.blake2b(block)  # releases the GIL

        with ThreadPoolExecutor(n_threads) as pool:
            return seconds(lambda: list(pool.map(hash_share, range(n_threads))))

    times = interleaved_medians(
        {
            "one": lambda: measure(1),
            "two": lambda: measure(2),
            "control one": lambda: control(1),
            "control two": lambda: control(2),
        },
        repeats,
    )
    return times["one"] / times["two"] / (times["control one"] / times["control two"])


def peak_bytes(work: Work) -> int:
    """How far `work` raises the resident memory of this process. Needs Linux and glibc."""

    def status(field: str) -> int:
        text = Path("/proc/self/status").read_text()
        return 1024 * int(text.partition(f"{field}:")[2].split()[0])

    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    before = status("VmRSS")
    work()
    return status("VmHWM") - before
