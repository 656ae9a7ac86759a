"""Running trials on a Dask cluster."""

import queue
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from typing import Any

from ..parallel import Pool, run
from .trials import Plan, Trial

# Enough to keep a large cluster busy, and few enough to spare the scheduler.
_IN_FLIGHT = 4096
_POLL_SECONDS = 0.1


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
    # A task, unlike scattered data, is made again if the workers that hold it die.
    shared = client.submit(_keep, plan, pure=False)
    waiting, running = iter(blocks), set()
    finished: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def submit(count: int) -> None:
        if batch := list(islice(waiting, count)):
            for future in client.map(_run_block, batch, plan=shared, pure=False):
                running.add(future)
                future.add_done_callback(finished.put)

    try:
        submit(_IN_FLIGHT)
        while running:
            pool.check()
            with suppress(queue.Empty):
                future = finished.get(timeout=_POLL_SECONDS)
                record(future.result())
                running.remove(future)
                submit(1)
    finally:
        for future in [*running, shared]:
            future.release()
