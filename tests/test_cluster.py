"""Studies on Dask worker processes, over loopback."""

import json
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from distributed import Client, LocalCluster

import fastsb
from fastsb.cli import execute

THREE_D = fastsb.examples.three_d()


@pytest.fixture(scope="module")
def client():
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with LocalCluster(**options) as cluster, Client(cluster, set_as_default=False) as client:
        yield client


def study(**options):
    methods = ["adaosb", "ssb", "oracle", fastsb.Affine(THREE_D.pilot)]
    return fastsb.coverage(
        THREE_D.problem, THREE_D.x, THREE_D.h, methods=methods, trials=40, rng=0, **options
    ).to_json()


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
