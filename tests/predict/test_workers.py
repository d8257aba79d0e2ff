"""Ctrl-C, forks and overlapping fits, where the learners are other people's."""

import _thread
import multiprocessing
import sys
import threading
import warnings
from concurrent.futures import CancelledError, ThreadPoolExecutor

import pytest
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_info, threadpool_limits

import notatrandom as nar
from notatrandom.predict._kernels import radial_path
from notatrandom.predict._learners import boosting_path, forest_path, linear_path, neural_path
from tests.predict.samples import as_sample, gaussian_classes


def process_settings():
    return list(warnings.filters), [pool["num_threads"] for pool in threadpool_info()]


@pytest.mark.parametrize("strategy", ["mean", "auto"])
def test_ctrl_c_returns_while_a_learner_is_still_running(strategy):
    may_end = threading.Event()

    class Slow(LogisticRegression):
        def fit(self, X, y):
            _thread.interrupt_main()
            may_end.wait(30)
            return super().fit(X, y)

    model, before = nar.MissingDataClassifier(Slow(), strategy, n_jobs=1), process_settings()
    with pytest.raises(KeyboardInterrupt):
        model.fit(*gaussian_classes())
    assert process_settings() == before
    with pytest.raises(NotFittedError):
        model.predict([[0.0] * 4])
    may_end.set()


@pytest.mark.parametrize(
    "path", [linear_path, neural_path, forest_path, boosting_path, radial_path]
)
def test_our_own_learners_stop_when_the_search_is_cancelled(path):
    sample = as_sample(*gaussian_classes(missing=0), 2)
    sample.cancelled.set()
    with pytest.raises(CancelledError):
        next(path(sample))


def test_overlapping_fits_restore_the_settings_of_the_process():
    inside, may_go = ([threading.Event(), threading.Event()] for _ in range(2))

    class Waiting(LogisticRegression):
        def fit(self, X, y):
            inside[self.random_state].set()
            assert may_go[self.random_state].wait(30)
            return super().fit(X, y)

    with threadpool_limits(2, user_api="blas"), ThreadPoolExecutor(2) as pool:
        before, fits = process_settings(), []
        for i in range(2):
            model = nar.MissingDataClassifier(Waiting(random_state=i), "mean")
            fits.append(pool.submit(model.fit, *gaussian_classes()))
            assert inside[i].wait(30)
        for event, fit in zip(may_go, fits, strict=True):  # the first to come is the first to go
            event.set()
            fit.result()
        assert process_settings() == before


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_learner_that_uses_openmp_fits_in_a_forked_child(monkeypatch):
    class TwoThreads(HistGradientBoostingClassifier):
        def fit(self, X, y):
            with threadpool_limits(2, user_api="openmp"):
                return super().fit(X, y)

    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    model = nar.MissingDataClassifier(TwoThreads(max_iter=2), "mean").fit(*gaussian_classes())
    child = multiprocessing.get_context("fork").Process(target=model.fit, args=gaussian_classes())
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0
