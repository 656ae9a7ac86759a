"""Behaviour inside someone else's program: threads, forks, signals, memory and caches."""

import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import product
from pathlib import Path

import numba
import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import fastsb
from fastsb.common import parallel
from fastsb.common.parallel import Pool, default_workers, run
from fastsb.kernels.jit import kernel
from tests.helpers import run_python

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork and POSIX signals")
slow = partial(pytest.param, marks=pytest.mark.slow)
PACKAGE = Path(fastsb.__file__).parent
TINY_KERNEL = "fastsb.vaidya_walk([[1], [-1]], [1, 1], [0], 5, rng=0)"


def test_the_answer_depends_neither_on_the_workers_nor_on_the_size_of_a_task(
    unfolding, monkeypatch
):
    problem, y, h = unfolding.problem, unfolding.simulate(0), unfolding.h
    small, data = fastsb.examples.three_d(), np.array([unfolding.simulate(i) for i in range(500)])
    uniform = fastsb.AdaOSB(calibration="uniform", samples=300)
    nuisances = {
        "a": fastsb.Nuisance([9, 6, 3], value=0, sigma=1),
        "b": fastsb.Nuisance([2, 2, 1], value=0, sigma=1, per_bin=True),
    }
    K, counts = [[0.8, 0.3], [0.2, 0.6], [0, 0.1]], [150, 110, 12]
    poisson = fastsb.Problem(K, noise=fastsb.Poisson(), constraints=None, nuisances=nuisances)
    few_draws = fastsb.AdaOSB(samples=2, draws=300)

    def everything(workers, task_operations):
        monkeypatch.setattr(parallel, "TASK_OPERATIONS", task_operations)
        options = {"rng": 0, "workers": workers}
        results = [
            fastsb.interval(problem, y, h, level=0.68, **options),
            fastsb.interval(problem, y, h, level=0.68, method=uniform, **options),
            fastsb.interval(problem, y, unfolding.H, method="osb", **options),
            fastsb.interval(small.problem, [0, 0, 1], small.h, method=uniform, **options),
            fastsb.interval(poisson, counts, [1, 1], level=0.68, method=few_draws, **options),
            fastsb.coverage(poisson, [99, 99], [1, 1], methods="osb", trials=20, **options),
            fastsb.gof.check(poisson, counts, **options),
        ]
        return problem._model.fits_per_task, [
            *(result.to_json() for result in results),
            fastsb.llr(problem, data, h, 3000, workers=workers).tolist(),
            fastsb.llr(problem, data, h, np.linspace(2000, 4000, 500), workers=workers).tolist(),
            fastsb.null_quantile(problem, unfolding.x, h, level=0.9, draws=4000, **options),
            fastsb.sample(problem, y, 50, **options).tolist(),
        ]

    sizes, answers = zip(everything(1, 2e7), everything(2, 2e6), everything(7, 1e9), strict=True)
    assert len(set(sizes)) == 3
    assert answers[0] == answers[1] == answers[2]


def blas_threads():
    """Of NumPy's and SciPy's own OpenBLAS. Other tests load solvers that bring a further one."""
    ours = [one for one in threadpool_info() if one["prefix"] == "libscipy_openblas"]
    return {one["num_threads"] for one in ours if one["threading_layer"] == "pthreads"}


def in_a_new_thread(work):
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(work).result()


@pytest.fixture
def three_blas_threads():
    """Set by a thread that ends. A live one would own the limit, and hide what others do to it."""
    if not blas_threads():
        pytest.skip("needs a BLAS whose limit holds for the whole process")
    limiter = in_a_new_thread(lambda: threadpool_limits(3, user_api="blas"))
    assert blas_threads() == {3}
    yield
    in_a_new_thread(limiter.restore_original_limits)


def seen_by_each_thread(look):
    """What the host thread and both kinds of helper see."""
    both = threading.Barrier(2, timeout=60)

    def task(_):
        both.wait()
        return look()

    return run(lambda pool: pool.map(task, range(2)) + pool.branch(task, range(2)), workers=2)


def test_four_threads_at_once_give_the_same_answers(unfolding, three_blas_threads):
    def one(seed):
        y = unfolding.simulate(seed)
        return fastsb.interval(unfolding.problem, y, unfolding.h, level=0.68, rng=seed).to_json()

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(one, range(4))) == [one(seed) for seed in range(4)]
    assert blas_threads() == {3}


def test_overlapping_calls_leave_blas_as_they_found_it(three_blas_threads):
    def hold(pool):
        started.set()
        assert ended.wait(60)
        return blas_threads()

    def first(pool):
        second = thread.submit(run, hold, 1)
        assert started.wait(60)
        return second

    # The thread that set the limit outlives its call, as it often does for a moment.
    started, ended = threading.Event(), threading.Event()
    with ThreadPoolExecutor(1) as thread:
        second = Pool(1)._host(first)
        ended.set()
        assert second.result() == {1}
    assert blas_threads() == {3}


def test_the_limit_works_inside_the_callers_own(three_blas_threads):
    with threadpool_limits(2, user_api="blas"):
        assert seen_by_each_thread(blas_threads) == [{1}] * 4
        assert in_a_new_thread(lambda: seen_by_each_thread(blas_threads)) == [{1}] * 4
        assert blas_threads() == {2}
    assert blas_threads() == {3}


def test_a_limit_that_the_caller_sets_during_a_call_stands(three_blas_threads):
    run(lambda pool: in_a_new_thread(lambda: threadpool_limits(2, user_api="blas")), workers=1)
    assert blas_threads() == {2}


def test_a_blas_with_a_limit_for_each_thread(monkeypatch):
    class LikeMKL(threading.local):
        num_threads = 8

        def set_num_threads(self, count):
            self.num_threads = count

    library = LikeMKL()
    monkeypatch.setattr(parallel, "_blas_libraries", lambda: [library])
    assert seen_by_each_thread(lambda: library.num_threads) == [1] * 4
    assert library.num_threads == 8


@posix_only
def test_a_forked_pool_after_a_first_call():
    code = """
import multiprocessing, fastsb
example = fastsb.examples.three_d()
def one(seed):
    return fastsb.interval(example.problem, [0, 0, 1], example.h, rng=seed).to_json()
in_series = [one(seed) for seed in range(4)]
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(pool.map(one, range(4)) == in_series)
"""
    assert run_python(code) == "True\n"


def test_the_default_workers_respect_omp_num_threads(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert default_workers() == 1


@posix_only
@pytest.mark.parametrize(
    "work",
    [
        "fastsb.interval(e.problem, y, e.H, level=0.9999)",
        slow("fastsb.sample(e.problem, y, 500_000, sampler='vaidya')"),
        slow("fastsb.sample(e.problem, y, 500_000)"),
        slow("fastsb.llr(large, K.sum(axis=1), np.ones(2000), 0)"),
        "import fastsb.cli; sys.argv[1:] = COMMAND; fastsb.cli.main()",
        "fastsb.coverage(e.problem, e.x, e.h, methods=['adaosb'], trials=1000)",
    ],
)
def test_ctrl_c_ends_the_process(work):
    code = f"""
import os, signal, sys, threading, time, fastsb, numpy as np
signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background ignores it
e = fastsb.examples.unfolding()
y = e.simulate(0)
work, COMMAND = {work!r}, ["example", "unfolding", "--level=0.9999"]
if "large" in work:
    K = np.random.default_rng(0).normal(size=(1200, 2000))
    large = fastsb.Problem(K, noise=fastsb.Gaussian(sigma=1), constraints="nonnegative")
# Compile first.
fastsb.interval(e.problem, y, e.h, level=0.68)
for sampler in ("vaidya", "hit-and-run") * ("sample" in work):
    fastsb.sample(e.problem, y, 1, sampler=sampler)
def interrupt():
    print(time.process_time(), flush=True)
    os.kill(os.getpid(), signal.SIGINT)
threading.Timer(0.5, interrupt).start()
exec(work)
"""
    # Processor time, because beside other tests the process may have to wait for a core.
    before = os.times()
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=300)
    spent = np.subtract(os.times(), before)[2:4].sum()
    assert spent - float(done.stdout) < 1
    assert "nterrupt" in done.stderr.splitlines()[-1]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_one_interval_needs_under_500_mb(unfolding):
    fastsb.interval(unfolding.problem, unfolding.simulate(0), unfolding.h)  # fills the cache
    code = """
import fastsb, pathlib
e = fastsb.examples.unfolding()
fastsb.interval(e.problem, e.simulate(0), e.h)
print(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
"""
    assert int(run_python(code)) < 500_000


def test_importing_loads_nothing_heavy():
    heavy = "{'sklearn', 'highspy', 'scipy.stats', 'scipy.optimize', 'cvxpy', 'click'}"
    heavy += " | {'matplotlib', 'dask', 'arviz_stats'}"
    heavy += " | {f'fastsb.{name}' for name in ('folding', 'gof', 'hep', 'plot', 'sps')}"
    assert run_python(f"import sys, fastsb; print(({heavy}) & set(sys.modules))") == "set()\n"


def test_importing_loads_no_extra_and_changes_nothing():
    code = """
import sys, matplotlib, numba, numpy as np, scipy.linalg, threadpoolctl
def state():
    options = {k: v for k, v in vars(numba.config).items() if k.isupper()}
    return repr([np.geterr(), np.get_printoptions(), np.random.get_state()[1].tolist(), options,
                 threadpoolctl.threadpool_info(), dict.items(matplotlib.rcParams)])
before, loaded = state(), set(sys.modules)
import fastsb
fastsb.hep.unfold([9, 3], [[8, 1], [2, 4]], truth_axis=1, method="osb")
extras = {"uproot", "hist", "boost_histogram", "mplhep", "hepdata_lib", "yaml", "matplotlib.pyplot"}
print(state() == before, extras & set(sys.modules) - loaded)
"""
    assert run_python(code) == "True set()\n"
    assert run_python("import sys, fastsb; print('matplotlib' in sys.modules)") == "False\n"


@pytest.fixture
def install(tmp_path):
    """A private copy of the package, which a program run from `tmp_path` imports."""
    shutil.copytree(PACKAGE, tmp_path / "fastsb", ignore=shutil.ignore_patterns("__pycache__"))
    return tmp_path / "fastsb"


@pytest.mark.slow
def test_it_runs_with_nowhere_to_write(install):
    # Files where the folders should be stop even root, which permissions would not.
    for folder in (install / "kernels").glob("**/"):
        (folder / "__pycache__").touch()
    (nowhere := install.parent / "nowhere").touch()
    places = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(nowhere / "x"))
    code = f"import fastsb; print({TINY_KERNEL}.shape, fastsb.__file__)"
    assert run_python(code, install.parent, **places) == f"(5, 1) {install / '__init__.py'}\n"
    assert not list(install.parent.rglob("*.nbi"))


@pytest.mark.slow
def test_the_cache_is_used_until_a_callee_in_another_file_changes(install):
    code = """
import numpy as np
from fastsb.kernels.samplers.vgs import accept_in_ellipsoid as kernel
zeros, out = np.zeros((1, 8)), np.zeros((1, 8))
kernel(np.ones(8), zeros, zeros, np.ones(1), np.ones((1, 3)), out)
print(out[0, 0], len(kernel.stats.cache_hits))
"""
    cache = {"NUMBA_CACHE_DIR": str(install.parent / "cache")}
    assert [run_python(code, install.parent, **cache) for _ in range(2)] == ["1.0 0\n", "1.0 1\n"]
    callee = install / "kernels" / "algebra" / "vectors.py"
    callee.write_text(callee.read_text().replace("load(source, i)", "2.0 * load(source, i)"))
    assert run_python(code, install.parent, **cache) == "2.0 0\n"


def zero_the_middle(content):
    """Still a valid pickle, where that falls in the machine code."""
    return content[:1000] + bytes(200) + content[1200:]


def test_a_damaged_cache_heals(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    def hits_in_a_new_process():
        def double(x):
            return 2 * x

        compiled = kernel(double)
        assert compiled(21.0) == 42
        return len(compiled.stats.cache_hits)

    assert [hits_in_a_new_process(), hits_in_a_new_process()] == [0, 1]
    garbage = np.random.default_rng(0).bytes
    damages = [lambda b: b"", lambda b: b[: len(b) // 2], lambda b: garbage(len(b))]
    for suffix, damage in [*product(["nbi", "nbc"], damages), ("nbc", zero_the_middle)]:
        (path,) = tmp_path.rglob(f"*.{suffix}")
        path.write_bytes(damage(path.read_bytes()))
        assert [hits_in_a_new_process(), hits_in_a_new_process()] == [0, 1]

    (index,) = tmp_path.rglob("*.nbi")
    index.unlink()
    index.mkdir()  # neither readable nor replaceable
    assert hits_in_a_new_process() == 0


def test_without_the_compiler_it_imports_and_says_why_it_cannot_solve():
    code = """
import fastsb, fastsb.cli, fastsb.folding, fastsb.gof, fastsb.hep, fastsb.sps, scipy.stats
e = fastsb.examples.two_d()
for call in (
    lambda: fastsb.interval(e.problem, [1, 1], e.h),
    lambda: fastsb.coverage(e.problem, e.x, e.h, methods="osb", trials=2, noise=scipy.stats.norm()),
):
    try:
        call()
    except ImportError as error:
        print(error)
"""
    assert run_python(code, NUMBA_DISABLE_JIT="1").count("NUMBA_DISABLE_JIT") == 2
