"""Threads, forked workers and Ctrl-C."""

import copy
import multiprocessing
import signal
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import threadpool_info

from tests.every_model.specimens import SPECIMENS, assert_same, each, fitted, quietly

pytestmark = quietly

ONE_OF_EACH = list({type(specimen.model()): specimen for specimen in SPECIMENS[::-1]}.values())


@each()
def test_threads_can_share_a_model(specimen):
    batches = [specimen.draw(seed) for seed in range(8)]
    expected = [specimen.answers(fitted(specimen), data) for data in batches]
    # A copy has no caches yet, so the threads race to fill them.
    model = copy.deepcopy(fitted(specimen))
    if "n_jobs" in model.get_params():
        model.set_params(n_jobs=2)
    state = threadpool_info(), list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda data: specimen.answers(model, data), batches))
    for result, answers in zip(results, expected, strict=True):
        assert_same(result, answers)
    assert (threadpool_info(), warnings.filters) == state


def fit_on_threads(position):
    specimen = ONE_OF_EACH[position]
    # The classifiers' searches use Python's threads, and need no large table to start them.
    data = specimen.draw(0, 60 if hasattr(fitted(specimen), "classes_") else 3000)
    return specimen.answers(specimen.fit(data, n_jobs=2), data)


@each(ONE_OF_EACH)
@pytest.mark.skipif(sys.platform != "linux", reason="fork is safe on Linux only")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_worker_fits_as_its_parent_did(specimen):
    position = ONE_OF_EACH.index(specimen)
    expected = fit_on_threads(position)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_same(pool.apply_async(fit_on_threads, [position]).get(timeout=300), expected)


@each(ONE_OF_EACH)
@pytest.mark.skipif(sys.platform == "win32", reason="needs an interval timer")
def test_ctrl_c_ends_a_fit_and_leaves_the_model_as_it_was(specimen):
    data = specimen.draw(0)
    model = copy.deepcopy(fitted(specimen))

    def refit_until_interrupted():
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        for _ in range(1000):
            specimen.learn(model, data)

    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            refit_until_interrupted()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    assert_same(specimen.answers(model, data), specimen.answers(fitted(specimen), data))
