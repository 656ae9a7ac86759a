"""Studies on Dask worker processes, over loopback."""

import json
import multiprocessing
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import dask
import pytest
from distributed import Client, LocalCluster

import fastsb
from fastsb.cli import execute
from fastsb.studies import cluster

THREE_D = fastsb.examples.three_d()


@pytest.fixture(scope="module")
def client():
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    # Dask then gives up on a task at the first death, and not at the fourth.
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        LocalCluster(**options) as workers,
        Client(workers, set_as_default=False) as client,
    ):
        yield client


def study(**options):
    methods = ["adaosb", "ssb", "oracle", fastsb.Affine(THREE_D.pilot)]
    return fastsb.coverage(
        THREE_D.problem, THREE_D.x, THREE_D.h, methods=methods, trials=40, rng=0, **options
    ).to_json()


@pytest.mark.slow
def test_the_command_line_gives_the_same_numbers_on_a_scheduler(client, capsys):
    command = (
        "coverage --K 1,1 --x 3,4 --h 1,0 --sigma 1 --constraints nonnegative --methods osb,oracle"
    )
    command += " --trials 300 --seed 0 --json"
    assert execute(command.split()) == 0
    local = json.loads(capsys.readouterr().out)
    assert execute([*command.split(), "--scheduler", client.scheduler.address]) == 0
    assert json.loads(capsys.readouterr().out) == local
    assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) >= 3


def test_a_users_function_runs_on_the_workers(client):
    def mine(problem, y, h, *, level, rng):
        return h @ y - rng.random(), 1 / (y[0] > 0).item()

    given = THREE_D.problem, THREE_D.x, THREE_D.h
    local, remote = (
        fastsb.coverage(*given, methods=mine, trials=9, rng=0, client=one) for one in (None, client)
    )
    assert 0 < len(local["mine"].errors) < 9
    assert remote.to_json() == local.to_json()


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_a_worker_killed_mid_study_changes_nothing(client, tmp_path):
    expected, path = study(), tmp_path / "study.ckpt"
    victim = min(client.run(os.getpid).values())
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(study, client=client, checkpoint=path)
        while not running.done() and (not path.exists() or path.read_bytes().count(b"\n") < 6):
            time.sleep(0.01)
        os.kill(victim, signal.SIGKILL)
        assert not running.done()
        assert running.result(timeout=300) == expected


def noisy_study(noise, **options):
    arguments = THREE_D.problem, THREE_D.x, THREE_D.h
    return fastsb.coverage(*arguments, methods=["osb"], trials=3, noise=noise, rng=0, **options)


def test_a_worker_that_dies_on_receiving_the_study_changes_nothing(client, tmp_path):
    def noise(rng, n):
        return rng.normal(size=n)

    def arrive():
        if multiprocessing.parent_process() and (tmp_path / "armed").exists():
            (tmp_path / "armed").unlink()
            os._exit(1)
        return Fatal()

    class Fatal:
        __call__ = staticmethod(noise)

        def __reduce__(self):
            return arrive, ()

    (tmp_path / "armed").touch()
    assert noisy_study(Fatal(), client=client).to_json() == noisy_study(noise).to_json()
    assert not (tmp_path / "armed").exists()


def test_a_trial_that_kills_every_worker_ends_the_study(client, monkeypatch):
    def noise(rng, n):
        return os._exit(1) if multiprocessing.parent_process() else rng.normal(size=n)

    monkeypatch.setattr(cluster, "_MOST_DEATHS", 2)
    with pytest.raises(ChildProcessError, match="2 Dask workers died with trials 0 to 2"):
        noisy_study(noise, client=client)
