"""The folder of tables and figures that a study writes."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from .. import chains, plot
from ..examples import Example
from ..intervals import interval
from ..studies import StudySet


class ReportFolder:
    """A folder without a study in it, so that no earlier result is overwritten."""

    def __init__(self, path: Path) -> None:
        if any((path / name).exists() for name in ("table.txt", "study.json")):
            raise ValueError(
                f"{path} already holds a study: delete it, or choose another with --out"
            )
        path.mkdir(parents=True, exist_ok=True)
        self.path = path

    def write_study(self, studies: StudySet) -> None:
        (self.path / "table.txt").write_text(f"{studies}\n", encoding="utf-8")
        (self.path / "study.json").write_text(studies.to_json(), encoding="utf-8")
        several = np.ndim(studies["given"].truth) > 0
        for i in range(np.size(studies["given"].truth)):
            # The truths that were hunted for one functional carry its name.
            own = {
                name: s
                for name, s in studies.items()
                if not several or name == "given" or name.endswith(f"h[{i}]")
            }
            with self._figure(f"coverage-{i}" if several else "coverage", 2) as (left, right):
                plot.coverage(own, functional=i, ax=left)
                plot.lengths(own["given"], functional=i, ax=right)

    def write_illustrations(self, example: Example, seed: int, **options: Any) -> None:
        """Figures of one simulated data set."""
        problem, y, h = example.problem, example.simulate(seed), example.h
        options["rng"] = seed
        results = [
            interval(problem, y, h, method=method, **options) for method in ("adaosb", "osb")
        ]
        with self._figure("llr") as ax:
            plot.llr_curve(problem, y, h, results, truth=example.truth, ax=ax)
        if len(example.H) > 1:
            with self._figure("spectrum") as ax:
                batches = [
                    interval(problem, y, example.H, method=m, **options) for m in ("adaosb", "ssb")
                ]
                plot.spectrum(batches, truth=example.H @ example.x, ax=ax)
        if len(h) == 2:
            with self._figure("set") as ax:
                plot.berger_boos(problem, y, h, level=options["level"], rng=seed, ax=ax)
        ensemble = chains.ensemble(problem, y, h, **options)
        with self._figure("chains", 3) as (left, middle, right):
            plot.traces(ensemble, parameter=int(np.argmax(h)), ax=left)
            plot.largest_quantile(ensemble, ax=middle)
            plot.largest_quantile(ensemble, cumulative=True, ax=right)

    @contextmanager
    def _figure(self, name: str, panels: int = 1) -> Iterator[Any]:
        from matplotlib.figure import Figure

        figure = Figure(figsize=(1 + 5 * panels, 4.2), layout="constrained")
        yield figure.subplots(1, panels)
        for suffix in ("png", "pdf"):
            figure.savefig(self.path / f"{name}.{suffix}", dpi=130)
