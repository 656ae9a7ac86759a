"""Coverage studies on two threads, and on two Dask workers."""

from distributed import Client, LocalCluster
from problems import LEVEL

import fastsb

TRIALS = 24  # with fewer, the wait for the last trial shows in the ratio


def study(setting, **options):
    arguments = setting.problem, setting.x, setting.h
    methods = ["adaosb", "osb", "ssb"]
    return fastsb.coverage(
        *arguments, methods=methods, trials=TRIALS, level=LEVEL, rng=0, progress=False, **options
    ).to_json()


def test_two_workers(race, unfolding):
    two, one = race(
        "one trial of a study, two workers",
        "one worker",
        lambda: study(unfolding, workers=2),
        lambda: study(unfolding, workers=1),
        (TRIALS, TRIALS),
        1.8,
        rounds=3,
    )
    assert two == one


def test_dask(race, unfolding):
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        remote, local = race(
            "one trial of a study, two Dask workers",
            "two threads",
            lambda: study(unfolding, client=client),
            lambda: study(unfolding, workers=2),
            (TRIALS, TRIALS),
            1 / 1.2,
            rounds=3,
        )
    assert remote == local
