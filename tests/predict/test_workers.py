"""Ctrl-C, forks and overlapping fits, where the learners are other people's."""

import _thread
import multiprocessing
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from threadpoolctl import threadpool_info, threadpool_limits

import notatrandom as nar
from tests.predict.samples import gaussian_classes


def process_settings():
    return list(warnings.filters), [pool["num_threads"] for pool in threadpool_info()]


@pytest.mark.parametrize("strategy", ["mean", "auto"])
def test_ctrl_c_stops_a_learner_that_would_swallow_it(strategy):
    ended = threading.Event()

    class Endless(MLPClassifier):
        def fit(self, X, y):
            try:
                _thread.interrupt_main()
                return super().fit(X, y)
            finally:
                ended.set()

    learner = Endless(2, max_iter=10**9, n_iter_no_change=10**9)
    model, before = nar.MissingDataClassifier(learner, strategy, n_jobs=1), process_settings()
    with pytest.raises(KeyboardInterrupt):
        model.fit(*gaussian_classes())
    assert ended.wait(30)
    assert process_settings() == before
    with pytest.raises(NotFittedError):
        model.predict([[0.0] * 4])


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
