"""The folder of tables and figures that a study writes."""

import re
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..chains import ensemble
from ..common.figures import drawing
from ..common.files.writing import write_files
from ..examples import Example
from ..inference import interval
from ..plot import berger_boos, coverage, largest_quantile, lengths, llr_curve, spectrum, traces
from ..problem import model_of
from ..studies import StudySet

_PRODUCTS = re.compile(
    r"table\.txt|study\.json|(coverage(-\d+)?|llr|spectrum|set|chains)\.(png|pdf)"
)


class ReportFolder:
    """Collects a study's files, and adds them to a folder at the end. It never overwrites."""

    def __init__(self, path: Path) -> None:
        path.mkdir(parents=True, exist_ok=True)
        self.path, self._files = path, dict[str, bytes]()
        self._refuse_clashes()

    def save(self) -> None:
        self._refuse_clashes()
        write_files(self.path, self._files)

    def _refuse_clashes(self) -> None:
        for file in self.path.iterdir():
            if _PRODUCTS.fullmatch(file.name):
                raise ValueError(f"{file} exists already: delete it, or choose another --out")

    def add_study(self, studies: StudySet) -> None:
        self._files["table.txt"] = f"{studies}\n".encode()
        self._files["study.json"] = studies.to_json().encode()
        several = np.ndim(studies["given"].truth) > 0
        for i in range(np.size(studies["given"].truth)):
            # The truths that were hunted for one functional carry its name.
            mine = [name for name in studies if name == "given" or name.endswith(f"h[{i}]")]
            own = {name: studies[name] for name in (mine if several else studies)}
            with self._figure(f"coverage-{i}" if several else "coverage", 2) as (left, right):
                coverage(own, functional=i, ax=left)
                lengths(own["given"], functional=i, ax=right)

    def add_illustrations(self, example: Example, seed: int, **options: Any) -> None:
        """Figures of one simulated data set."""
        problem, y, h = example.problem, example.simulate(seed), example.h
        options["rng"] = seed
        results = [interval(problem, y, h, method=m, **options) for m in ("adaosb", "osb")]
        with self._figure("llr") as ax:
            llr_curve(problem, y, h, results, truth=example.truth, ax=ax)
        if len(example.H) > 1:
            with self._figure("spectrum") as ax:
                find = partial(interval, problem, y, example.H, **options)
                batches = [find(method=method) for method in ("adaosb", "ssb")]
                spectrum(batches, truth=example.H @ example.x, ax=ax)
        if len(h) == 2:
            with self._figure("set") as ax:
                berger_boos(problem, y, h, level=options["level"], rng=seed, ax=ax)
        if not model_of(problem).is_linear:  # the published recipe's chains need a linear model
            return
        chains = ensemble(problem, y, h, **options)
        with self._figure("chains", 3) as (left, middle, right):
            traces(chains, parameter=int(np.argmax(h)), ax=left)
            largest_quantile(chains, ax=middle)
            largest_quantile(chains, cumulative=True, ax=right)

    def _figure(self, name: str, panels: int = 1) -> AbstractContextManager[Any]:
        return drawing(self._files, [f"{name}.png", f"{name}.pdf"], panels)
