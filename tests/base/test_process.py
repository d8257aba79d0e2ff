"""The package as a guest in a process: its threads, forks, signals and imports."""

import os
import subprocess
import sys
import textwrap

import pytest

import notatrandom as nar
from notatrandom._base import native
from notatrandom._base.native import thread_count

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="uses fork and /proc")


def run(program, **environment):
    command = [sys.executable, "-W", "ignore", "-c", textwrap.dedent(program)]
    result = subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=120
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.split()


@on_linux
def test_fork_interrupt_and_a_call_for_one_user(tmp_path):
    printed = run(f"""
        import multiprocessing, os, signal, threading
        import notatrandom as nar

        chosen, _ = nar.simulate_ratings(3000, 60, random_state=0)
        def fit(max_iter=3):
            model = nar.MultinomialMixture(selection="cpt-v", tol=0, max_iter=max_iter, n_jobs=2)
            return model.set_params(random_state=0).fit(chosen)

        def in_child(_):
            before = len(os.listdir("/proc/self/task"))
            nar.load("{tmp_path}/model.nar").recommend(1, history=chosen.to_frame().head(20))
            return len(os.listdir("/proc/self/task")) - before, fit().objective_trace_[-1]

        parent = fit()
        parent.save("{tmp_path}/model.nar")
        with multiprocessing.get_context("fork").Pool(1) as pool:
            started, objective = pool.map(in_child, [0])[0]
        print(started, objective == parent.objective_trace_[-1])

        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
        try:
            fit(10**9)
        except KeyboardInterrupt:
            print("interrupted")
    """)
    assert printed == ["0", "True", "interrupted"]


def test_the_import_loads_no_extra_and_the_build_can_be_chosen():
    # pandas itself imports pyarrow where it is installed.
    program = """
        import sys, notatrandom
        print(notatrandom.build_info()["build"])
        print(*{"matplotlib", "openpyxl", "rasterio", "dask", "distributed"} & set(sys.modules))
    """
    slowest = native.available_builds()[0]
    assert run(program, NOTATRANDOM_CORE=slowest) == [slowest]


@pytest.mark.skipif(not nar.build_info()["openmp"], reason="built without OpenMP")
def test_the_default_thread_count_honours_the_environment(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert (thread_count(None), thread_count(-1), thread_count(3)) == (1, 1, 3)


@on_linux
@pytest.mark.skipif(not nar.build_info()["openmp"], reason="built without OpenMP")
def test_bound_threads_keep_their_number_and_threadpool_limits_lowers_it():
    if native._cores < 2:
        pytest.skip("needs two CPUs")
    program = """
        import os, sklearn.ensemble, threadpoolctl  # its OpenMP pins this thread first
        import notatrandom as nar
        from sklearn.naive_bayes import GaussianNB

        class Learner(GaussianNB):
            def fit(self, X, y):
                print(len(os.sched_getaffinity(0)) > 1)
                return super().fit(X, y)

        print(len(os.sched_getaffinity(0)), nar.build_info()["threads"])
        with threadpoolctl.threadpool_limits(1):
            print(nar.build_info()["threads"])
        print(nar.build_info()["threads"])
        nar.MissingDataClassifier(Learner(), "mean").fit([[0.0], [1.0]], [0, 1])
    """
    printed = run(program, OMP_PROC_BIND="true", OMP_NUM_THREADS="2")
    assert printed == ["1", "2", "1", "2", "True"]


def test_a_core_without_openmp_says_so_once(monkeypatch):
    monkeypatch.setattr(native.core(), "has_openmp", False)
    native._say_that_openmp_is_missing.cache_clear()
    with pytest.warns(nar.NotAtRandomWarning, match="without OpenMP") as caught:
        counts = [thread_count(n_jobs) for n_jobs in (1, 4, 4)]
    assert (counts, len(caught)) == ([1, 1, 1], 1)
    assert nar.build_info()["threads"] == 1


@on_linux
@pytest.mark.caps_memory
def test_under_a_memory_cap_a_large_model_is_refused_and_a_small_one_fits():
    printed = run("""
        import resource
        import notatrandom as nar
        from notatrandom._base import checks

        resource.setrlimit(resource.RLIMIT_AS, (3 * 10**9, 3 * 10**9))
        chosen, _ = nar.simulate_ratings(50, 10, random_state=0)
        wide = nar.Ratings(chosen.to_frame(), items=range(10**6))
        def outcome(model):
            try:
                return model.set_params(selection="ignore", n_jobs=1).fit(wide).n_iter_
            except MemoryError as error:
                return str(error).replace(" ", "_")

        print(outcome(nar.MultinomialMixture(100)), outcome(nar.MultinomialMixture(1, max_iter=1)))
        checks.memory_limit = lambda: float("inf")  # as if other processes held the memory
        print(outcome(nar.ConditionalRBM(64)))
    """)
    assert "may_use_3.0_GB._Lower_n_components" in printed[0]
    assert printed[1] == "1"
    assert printed[2].startswith(("notatrandom_ran_out_of_memory", "Unable_to_allocate"))
