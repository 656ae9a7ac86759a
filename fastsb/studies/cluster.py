"""Running trials on a Dask cluster."""

import queue
from collections.abc import Callable
from itertools import islice
from typing import Any

from ..common import Pool, run
from .trials import Plan, Trial

# Enough to keep a large cluster busy, and few enough to spare the scheduler.
_IN_FLIGHT = 4096
_POLL_SECONDS = 0.1
# So many deaths on one block are no coincidence.
_MOST_DEATHS = 20


def _keep(plan: Plan) -> Plan:
    return plan


def _run_block(numbers: list[int], plan: Plan) -> dict[int, Trial]:
    return run(lambda pool: plan.run(numbers, pool), workers=1)


def run_on_cluster(
    client: Any,
    plan: Plan,
    blocks: list[list[int]],
    record: Callable[[dict[int, Trial]], None],
    pool: Pool,
) -> None:
    """Run each block as a task, and record it as it comes back."""
    from distributed import KilledWorker

    # A task, unlike scattered data, is made again if the workers that hold it die.
    shared = client.submit(_keep, plan, pure=False)
    waiting = iter(blocks)
    running: dict[Any, tuple[list[int], int]] = {}  # each task's block, and its deaths so far
    finished: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def submit(batch: list[list[int]], deaths: int = 0) -> None:
        # A second try goes first, so that it does not wait on yet more workers that die.
        futures = client.map(_run_block, batch, plan=shared, pure=False, priority=deaths)
        for future, block in zip(futures, batch, strict=True):
            running[future] = block, deaths
            future.add_done_callback(finished.put)

    try:
        submit(list(islice(waiting, _IN_FLIGHT)))
        while running:
            pool.check()
            try:
                future = finished.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                continue
            block, deaths = running.pop(future)
            try:
                trials = future.result()
            except KilledWorker as error:  # Dask gives up on a task after a few deaths
                if (deaths := deaths + error.allowed_failures + 1) >= _MOST_DEATHS:
                    raise ChildProcessError(_why_given_up(block, deaths)) from error
                if error.task == shared.key:
                    shared = client.submit(_keep, plan, pure=False, priority=deaths)
                submit([block], deaths)
            else:
                record(trials)
                if following := list(islice(waiting, 1)):
                    submit(following)
    finally:
        for future in [*running, shared]:
            future.release()


def _why_given_up(block: list[int], deaths: int) -> str:
    trials = f"trial {block[0]}" if len(block) == 1 else f"trials {block[0]} to {block[-1]}"
    return (
        f"{deaths} Dask workers died with {trials} in hand, so that work itself seems to kill "
        "them: look in their logs for a limit on memory or time. A checkpoint keeps the trials "
        "that have ended"
    )
