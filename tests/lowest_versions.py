"""A tour of what fastsb asks of other libraries. test_packaging.py runs it on their oldest."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
from distributed import Client, LocalCluster
from scipy import stats

import fastsb

EDGES = np.array([0.0, 1.0, 2.0, 4.0])
COUNTS = 1000 * np.array([[80.0, 10, 0], [20, 70, 20], [0, 20, 80]])
DATA = np.array([900.0, 1100, 1000])


def command(line):
    arguments = [Path(sys.executable).with_name("fastsb"), *line.split()]
    return subprocess.run(arguments, check=True, stdout=subprocess.PIPE, text=True).stdout


def unfold_files():
    import hist
    import uproot

    with uproot.recreate("in.root") as file:
        file["data"], file["response"] = (DATA, EDGES), (COUNTS, EDGES, EDGES)
    unfold = "unfold --response in.root:response --truth-axis 1 --method osb --json --data"
    outputs = ["out.root", "out.png", "out.csv", "out.tar.gz"]
    found = json.loads(command(" --out ".join([f"{unfold} in.root:data", *outputs])))
    assert np.all((np.array(found["low"]) < 1000) & (np.array(found["high"]) > 1000))
    assert all(Path(name).stat().st_size for name in outputs)

    Path("data.csv").write_text("low,high,count\n0,1,900\n1,2,1100\n2,4,1000\n", "utf-16")
    np.testing.assert_allclose(json.loads(command(f"{unfold} data.csv"))["low"], found["low"])

    data = hist.Hist(hist.axis.Variable(EDGES))
    data[...] = DATA
    with uproot.open("in.root") as file:
        result = fastsb.hep.unfold(data, file["response"], truth_axis=1, method="osb")
    np.testing.assert_allclose(result.low, found["low"])


def study_on_a_cluster():
    example = fastsb.examples.three_d()

    def study(**options):
        arguments = example.problem, example.x, example.h
        return fastsb.coverage(*arguments, methods=["osb"], trials=50, rng=0, **options)

    cluster = LocalCluster(1, host="127.0.0.1", dashboard_address=None, threads_per_worker=1)
    with cluster, Client(cluster) as client:
        remote = study(client=client)
    assert remote.to_json() == study().to_json()
    fastsb.plot.coverage(remote).figure.savefig("coverage.pdf")


def scikit_learn_and_scipy():
    example = fastsb.examples.unfolding()
    method = fastsb.AdaOSB(calibration="uniform", samples=300)
    y = example.simulate(0)
    assert fastsb.interval(example.problem, y, example.h, method=method, level=0.68, rng=0).draws
    sample = stats.norm.ppf(np.linspace(0.01, 0.99, 99))
    assert fastsb.gof.smooth_test(sample, stats.Normal(), max_order=3, rng=0).pvalue > 0.5


if __name__ == "__main__":
    for name in sys.argv[1:]:
        globals()[name]()
