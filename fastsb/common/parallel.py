"""Threads for one call: they run the kernels, and the caller's thread stays free for Ctrl-C.

Numba's own `prange` is avoided, because it kills forked children or aborts under concurrent
calls, depending on the threading layer.
"""

import math
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any, NamedTuple, TypeVar

import numpy as np
import scipy.linalg  # noqa: F401  loads SciPy's BLAS, so that the controller finds it
from threadpoolctl import ThreadpoolController

from .arrays import Floats, Ints
from .validation import as_count

Item = TypeVar("Item")
Value = TypeVar("Value")

# Arithmetic operations in a task: a few milliseconds. No answer depends on it.
TASK_OPERATIONS = 2e7
_MOST_IN_TASK = 2048
_POLL_SECONDS = 0.1
_SECONDS_BEFORE_PROGRESS = 1.0
# Of one core in a dense factorisation. It only serves to guess the time that one will take.
_OPERATIONS_PER_SECOND = 4e9


def default_workers() -> int:
    """The cores that this process may run on, within OMP_NUM_THREADS."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limit = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return min(cores or 1, int(limit)) if limit.isdecimal() and int(limit) else cores or 1


def spans(total: int, size: int) -> list[slice]:
    """Consecutive slices of `size` items that cover `total`."""
    return [slice(start, min(start + size, total)) for start in range(0, total, size)]


def task_size(operations: float) -> int:
    """How many items, of so many operations each, are worth handing to a thread at once."""
    return 2 ** int(math.log2(min(max(TASK_OPERATIONS / operations, 1), _MOST_IN_TASK)))


@cache
def _blas_libraries() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


def _set_threads(library: Any, count: int) -> None:
    # From 3.8 on, threadpoolctl ignores all threads but the one that set OpenBLAS's limit first.
    # Ours come and go, so each takes that role for one change and leaves it vacant.
    vacate = getattr(library, "clear_controlling_thread", lambda force: None)
    vacate(force=True)
    library.set_num_threads(count)
    vacate(force=False)


class _SingleThreadedBlas:
    """One BLAS thread for each of ours, while any call runs.

    Some libraries have one limit for the process, so overlapping calls share it and the last
    restores it. Others have one for each thread, so all our threads set it, and the user's never.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._found: dict[Any, int] = {}

    def __enter__(self) -> None:
        with self._lock:
            self._users += 1
        self.limit_this_thread()

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._restore()

    def limit_this_thread(self) -> None:
        with self._lock:
            for library in _blas_libraries():
                if self._users and (count := library.num_threads) not in (1, None):
                    self._found[library] = count
                    _set_threads(library, 1)

    def after_fork(self) -> None:
        """The threads that held the limit, and perhaps the lock, are gone in a child."""
        self._lock, self._users = threading.Lock(), 0
        self._restore()

    def _restore(self) -> None:
        while self._found:
            library, count = self._found.popitem()
            if library.num_threads == 1:  # or else the user has set another limit since
                _set_threads(library, count)


_single_threaded_blas = _SingleThreadedBlas()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_single_threaded_blas.after_fork)


class Stage(NamedTuple):
    """Work of about `planned` units. Or it cannot be counted, and should take about `seconds`."""

    name: str
    planned: int = 0
    seconds: float = 0.0
    started: float = 0.0

    def share_and_seconds_left(self, done: int) -> tuple[float, float | None]:
        """The time is unknown before any work is done, and once it has outrun the plan."""
        elapsed = time.monotonic() - self.started
        share = done / self.planned if self.planned else elapsed / (self.seconds or 1)
        return min(share, 0.99), elapsed * (1 - share) / share if 0 < share < 1 else None


class Pool:
    """The workers of one call, with its stop flag and its progress."""

    def __init__(self, workers: int, stop: Ints | None = None) -> None:
        self.workers = workers
        # Kernels poll this, so it has a cache line to itself.
        self.stop = np.zeros(17, dtype=np.int64)[8:9] if stop is None else stop
        self.stage, self.done = Stage(""), 0
        self._lock = threading.Lock()
        self._branching = 0
        self._errors: list[BaseException] = []
        helpers = max(workers - 1, 1), "fastsb", _single_threaded_blas.limit_this_thread
        self._leaves, self._branches = ThreadPoolExecutor(*helpers), ThreadPoolExecutor(*helpers)

    def map(self, task: Callable[[Item], Value], items: Iterable[Item]) -> list[Value]:
        """Run short tasks in parallel. They must not call `map` themselves."""
        # Hand-overs cost time, so ask for help only from workers that no branch keeps busy.
        idle = self.workers - max(self._branching, 1)
        return self._run_all(self._leaves, idle, task, list(items))

    def map_spans(self, task: Callable[[slice], Floats], total: int, size: int) -> Floats:
        """`map` over so many items, `size` at a time. Their results are joined, and counted."""

        def counted(span: slice) -> Floats:
            values = task(span)
            self.advance(span.stop - span.start)
            return values

        return np.concatenate(self.map(counted, spans(total, size)))

    def branch(self, task: Callable[[Item], Value], items: Iterable[Item]) -> list[Value]:
        """Run long tasks side by side, which leave their heavy work to `map`."""

        def counted(item: Item) -> Value:
            with self._lock:
                self._branching += 1
            try:
                return task(item)
            finally:
                with self._lock:
                    self._branching -= 1

        return self._run_all(self._branches, self.workers - 1, counted, list(items))

    def check(self) -> None:
        if self.stop[0]:
            raise CancelledError

    def begin(self, stage: str, planned: int) -> None:
        """Start the progress bar on a new stage of about `planned` units of work."""
        self.stage, self.done = Stage(stage, planned, started=time.monotonic()), 0

    def expect(self, stage: str, operations: float) -> None:
        """The same for work that cannot say how far it is, such as a factorisation."""
        self.stage = Stage(stage, 0, operations / _OPERATIONS_PER_SECOND, time.monotonic())

    def extend(self, units: int) -> None:
        """Add work that the plan did not foresee."""
        with self._lock:
            self.stage = self.stage._replace(planned=self.stage.planned + units)

    def advance(self, units: int) -> None:
        with self._lock:
            self.done += units

    def _run_all(
        self,
        executor: ThreadPoolExecutor,
        helpers: int,
        task: Callable[[Item], Value],
        items: list[Item],
    ) -> list[Value]:
        values: list[Any] = [None] * len(items)
        waiting = deque(enumerate(items))

        def drain() -> None:
            while True:
                try:
                    i, item = waiting.popleft()
                except IndexError:
                    return
                self.check()
                values[i] = task(item)

        def guarded() -> None:
            try:
                drain()
            except BaseException as error:
                # The first error stops the other tasks, whose own errors must not hide it.
                self._errors.append(error)
                self.stop[0] = 1

        if (helpers := min(helpers, len(items) - 1)) > 0:
            futures = [executor.submit(guarded) for _ in range(helpers)]
            guarded()
            wait([future for future in futures if not future.cancel()])
            if self._errors:
                raise self._errors[0]
        else:
            drain()
        return values

    def _host(self, job: Callable[["Pool"], Value]) -> Value:
        with _single_threaded_blas, self._leaves, self._branches:
            return job(self)


@contextmanager
def _progress_bar(pool: Pool, progress: bool | None) -> Iterator[Callable[[], None]]:
    """Yield a function that redraws the bar."""
    from tqdm.auto import tqdm

    hidden = None if progress is None else not progress  # None: shown on a terminal only
    delay = 0.0 if progress else _SECONDS_BEFORE_PROGRESS
    layout = "{desc} {percentage:3.0f}% |{bar}| {elapsed}{postfix}"
    # With a negative `miniters` it is drawn also when a new stage has set it back.
    with tqdm(
        total=1, disable=hidden, delay=delay, leave=False, miniters=-1, bar_format=layout
    ) as bar:

        def redraw() -> None:
            share, left = (stage := pool.stage).share_and_seconds_left(pool.done)
            to_go = f"about {tqdm.format_interval(math.ceil(left))} to go" if left else ""
            bar.set_description_str(stage.name, refresh=False)
            bar.set_postfix_str(to_go, refresh=False)
            bar.n = share
            bar.update(0)

        yield redraw


def run(job: Callable[[Pool], Value], workers: int | None, progress: bool | None = False) -> Value:
    """Run `job` with a pool. On Ctrl-C, return at once and leave the threads to wind down."""
    pool = Pool(default_workers() if workers is None else as_count("workers", workers))
    host = ThreadPoolExecutor(1, "fastsb")
    try:
        with ExitStack() as stack:
            redraw = None
            future = host.submit(pool._host, job)
            while not wait([future], _POLL_SECONDS).done:
                if progress is not False and pool.stage.name:
                    redraw = redraw or stack.enter_context(_progress_bar(pool, progress))
                    redraw()
            return future.result()
    finally:
        pool.stop[0] = 1
        host.shutdown(wait=False)
