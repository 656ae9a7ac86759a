"""From the command line's sources to a problem, its data and its functionals."""

from pathlib import Path
from typing import Any

import numpy as np

from ..kernels.jit import Floats
from ..noise import Gaussian, Noise
from ..problem import Problem
from .files import Reader, misshapen, roles_in
from .options import constraint_names


def _gather(
    bundle: Path | None, options: dict[str, str | None], noises: list[Noise]
) -> dict[str, str]:
    """The source of each role. An option wins over the bundle."""
    given = {role: source for role, source in options.items() if source is not None}
    sources = roles_in(bundle, list(options)) if bundle else {}
    if noises or given.keys() & {"sigma", "cov"}:
        sources = {role: source for role, source in sources.items() if role not in ("sigma", "cov")}
    sources |= given
    for role in ("K", "y", "x", "h"):
        if role in options and role not in sources:
            raise ValueError(f"{role} is missing: pass --{role}, or an .npz file that holds it")
    if ("sigma" in sources) + ("cov" in sources) + len(noises) != 1:
        raise ValueError(
            "give the noise by one of --sigma and --cov, or as --poisson or --symmetric; "
            "whitened data have --sigma 1"
        )
    if ("A" in sources) != ("b" in sources):
        raise ValueError("the constraints A x <= b need both --A and --b")
    return sources


def _constraints(
    reader: Reader, sources: dict[str, str], names: tuple[str, ...], p: int
) -> list[Any]:
    constraints: list[Any] = [*constraint_names(names, "A" in sources)]
    if "A" in sources:
        from scipy.optimize import LinearConstraint

        A = reader.matrix(sources["A"], "A")
        if A.shape[1] != p:
            raise ValueError(misshapen(sources["A"], "A", A, f"rows as long as those of K, {p}"))
        constraints.append(
            LinearConstraint(A, ub=reader.vector(sources["b"], "b", len(A), "rows of A"))
        )
    return constraints


def load_inputs(
    bundle: Path | None,
    options: dict[str, str | None],
    names: tuple[str, ...],
    decimal: str | None,
    noises: list[Noise],
) -> tuple[Problem, dict[str, Floats]]:
    """The problem, and those of y, x, pilot and h that the command takes."""
    sources, reader = _gather(bundle, options, noises), Reader(decimal)
    K = reader.matrix(sources["K"], "K")
    n, p = K.shape
    constraints = _constraints(reader, sources, names, p)

    def per_bin(role: str) -> Any:
        if role not in sources:
            return None
        array = reader.array(sources[role], role)
        return (
            array.item() if array.size == 1 else reader.vector(sources[role], role, n, "rows of K")
        )

    lengths = {"y": (n, "rows of K"), "x": (p, "columns of K"), "pilot": (p, "columns of K")}
    arrays = {
        role: reader.vector(sources[role], role, *lengths[role])
        for role in lengths
        if role in sources
    }
    h = reader.matrix(sources["h"], "h")
    if h.shape in ((p, 1), (1, p)):
        h = h.ravel()
    elif h.shape[1] != p:
        raise ValueError(
            misshapen(sources["h"], "h", np.squeeze(h), f"rows as long as those of K, {p}")
        )
    cov = reader.matrix(sources["cov"], "cov") if "cov" in sources else None
    noise = noises[0] if noises else Gaussian(sigma=per_bin("sigma"), cov=cov)
    problem = Problem(K, noise=noise, constraints=constraints, background=per_bin("background"))
    return problem, arrays | {"h": h}
