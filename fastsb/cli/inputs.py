"""From the command line's sources to a problem, its data and its functionals."""

import zipfile
from pathlib import Path
from typing import Any

import click
import numpy as np

from ..common import Floats
from ..common.files.arrays import read_array
from ..common.files.labels import ranges_of
from ..common.files.sources import find_member, members_of
from ..constraints.rows import NAMES
from ..likelihoods import Gaussian, Noise, Poisson, Symmetric
from ..problem import Problem, Ratio
from .options import (
    Decorator,
    constraint_names,
    decimal_option,
    smooth_constraint,
    smooth_options,
    stack,
)

_SOURCES = {
    "K": "The response, one row for each bin of the data.",
    "y": "The data.",
    "x": "The truth to simulate from.",
    "h": "The functional, or one in each row.",
    "denominator": "The weights that divide --h, for a ratio.",
    "mu": "The value of each functional under the hypothesis.",
    "sigma": "The noise's standard deviation: one number, or one for each bin.",
    "cov": "The noise's covariance, in place of --sigma.",
    "background": "A known background: one number, or one for each bin.",
    "A": "The rows of further constraints A x <= b.",
    "b": "Their limits.",
    "pilot": "A guess at x that does not depend on the data, for po and affine.",
}


def problem_options(*own: str) -> Decorator:
    """The user's files, which `load_inputs` reads. Of y, x, mu and pilot, only a command's own."""
    bundle = click.Path(exists=True, dir_okay=False, path_type=Path)
    return stack(
        click.argument("bundle", metavar="[FILE.npz]", required=False, type=bundle),
        *(
            click.option(f"--{role}", role, metavar="SOURCE", help=text)
            for role, text in _SOURCES.items()
            if role in own or role not in ("y", "x", "mu", "pilot")
        ),
        click.option(
            "--constraints",
            multiple=True,
            metavar="NAMES",
            help=f"Any of {', '.join(NAMES)}, joined by commas; or none.",
        ),
        smooth_options,
        click.option("--poisson", is_flag=True, help="The data are counts, in place of --sigma."),
        click.option(
            "--symmetric", is_flag=True, help="The noise is only known to be so; for sps."
        ),
        decimal_option,
    )


class Reader:
    """Reads a command's arrays, checks them against each other, and keeps a line on each file."""

    def __init__(self, decimal: str | None) -> None:
        self.decimal, self.readings, self._labels = decimal, dict[str, str](), list[str]()

    def array(self, source: str, role: str) -> Floats:
        values, reading, labels = read_array(source, role, self.decimal)
        self.readings |= {role: reading} if reading else {}
        if role == "K":
            self._labels = list(labels)
        elif role in ("y", "sigma", "cov", "background"):
            self._check_rows(source, role, list(labels))
        return values

    def _check_rows(self, source: str, role: str, labels: list[str]) -> None:
        """Rows are paired by their places, so their labels must not say otherwise."""
        own, of_K = _order(labels), _order(self._labels)
        if labels and self._labels:
            named = sorted(labels) == sorted(self._labels) and labels != self._labels
            shuffled = named or bool(len(own) == len(of_K) and own != of_K)
        else:
            shuffled = role == "y" and _out_of_order(labels or self._labels)
        if shuffled:
            raise ValueError(
                f"{source}: the rows of {role} and of K may be in different orders, to judge by "
                f"the labels {', '.join((labels or self._labels)[:5])}: sort them, or pass over "
                "the labels with FILE:skip=COLUMN"
            )

    def matrix(self, source: str, role: str) -> Floats:
        return np.atleast_2d(self.array(source, role))

    def vector(self, source: str, role: str, length: int, of: str, or_one: bool = False) -> Any:
        """A row or a column of the given length."""
        array = self.array(source, role)
        if or_one and array.size == 1:
            return array.item()
        if array.size != length or max(array.shape, default=1) != length:
            raise self.misshapen(source, role, array, f"one number for each of the {length} {of}")
        return array.ravel()

    def weights(self, source: str, role: str, p: int) -> Floats:
        """One functional, as a row or a column, or one in each row."""
        h = self.matrix(source, role)
        if h.shape in ((p, 1), (1, p)):
            return h.ravel()
        if h.shape[1] != p:
            raise self.misshapen(source, role, np.squeeze(h), f"rows as long as those of K, {p}")
        return h

    def misshapen(self, source: str, role: str, array: Floats, wanted: str) -> ValueError:
        """The refusal of an array of the wrong shape, with its likely causes."""
        message = f"{source}: {role} needs {wanted}, but has shape {array.shape}"
        lines = [self.readings[one] for one in dict.fromkeys([role, "K"]) if one in self.readings]
        if any("on lines" in line for line in lines):
            message += (
                f". {' '.join(lines)} Pick columns with FILE:NAME or FILE:2..5 and lines with "
                "FILE:lines=2.., or pass --decimal comma if the numbers are like 1,5"
            )
        return ValueError(message)


def _order(labels: list[str]) -> list[int]:
    """The rows as their labels would sort them, if those are numbers or ranges."""
    ranges = ranges_of(labels) or []
    return sorted(range(len(ranges)), key=ranges.__getitem__)


def _out_of_order(labels: list[str]) -> bool:
    """Whether labels that stand alone are reversed, or are shuffled ranges or a shuffled index."""
    ranges, order = ranges_of(labels) or [], _order(labels)
    if order == sorted(order):
        return False
    is_index = np.all(np.diff(sorted(low for low, _ in ranges)) == 1)
    return bool(is_index) or order[::-1] == sorted(order) or ranges[0][0] != ranges[0][1]


def _roles_in(bundle: Path, roles: list[str]) -> dict[str, str]:
    """The sources that an .npz file offers, by role."""
    if not zipfile.is_zipfile(bundle):
        raise ValueError(f"{bundle} is not an .npz file; name other files with --K, --y and --h")
    members = members_of(bundle)
    found = {role: name for role in roles if (name := find_member(role, members))}
    if "b" not in members:  # B is too common a name to take for the limits
        found.pop("b", None)
    return {role: f"{bundle}:{name}" for role, name in found.items()}


def _gather(
    bundle: Path | None, options: dict[str, str | None], noises: list[Noise]
) -> dict[str, str]:
    """The source of each role. An option wins over the bundle."""
    given = {role: source for role, source in options.items() if source is not None}
    sources = _roles_in(bundle, list(options)) if bundle else {}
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
    reader: Reader, sources: dict[str, str], options: dict[str, Any], p: int
) -> list[Any]:
    names, reference, *bounds = map(options.pop, ("constraints", "reference", "step", "bend"))
    if reference is not None:
        reference = np.atleast_1d(np.squeeze(reader.array(reference, "reference")))
    smooth = smooth_constraint(reference, *bounds)
    constraints: list[Any] = [*constraint_names(names, "A" in sources or bool(smooth)), *smooth]
    if "A" in sources:
        from scipy.optimize import LinearConstraint

        A = reader.matrix(sources["A"], "A")
        if A.shape[1] != p:
            raise reader.misshapen(sources["A"], "A", A, f"rows as long as those of K, {p}")
        b = reader.vector(sources["b"], "b", len(A), "rows of A")
        constraints.append(LinearConstraint(A, ub=b))
    return constraints


def load_inputs(options: dict[str, Any]) -> tuple[Problem, dict[str, Any], list[str]]:
    """The problem, those of y, x, mu, pilot and h that the command takes, and the readings.

    It removes the `problem_options` from `options`.
    """
    named = {role: options.pop(role) for role in _SOURCES if role in options}
    noises: list[Noise] = [kind() for kind in (Poisson, Symmetric) if options.pop(kind.name)]
    sources, reader = _gather(options.pop("bundle"), named, noises), Reader(options.pop("decimal"))
    K = reader.matrix(sources["K"], "K")
    n, p = K.shape
    constraints = _constraints(reader, sources, options, p)

    def per_bin(role: str) -> Any:
        if role not in sources:
            return None
        return reader.vector(sources[role], role, n, "rows of K", or_one=True)

    lengths = {"y": (n, "rows of K"), "x": (p, "columns of K"), "pilot": (p, "columns of K")}
    given = [role for role in lengths if role in sources]
    arrays = {role: reader.vector(sources[role], role, *lengths[role]) for role in given}
    h: Any = reader.weights(sources["h"], "h", p)
    if "denominator" in sources:
        h = Ratio(h, reader.weights(sources["denominator"], "denominator", p))
    if "mu" in sources:
        mu = reader.array(sources["mu"], "mu")
        if max(mu.shape, default=1) != mu.size:
            raise reader.misshapen(sources["mu"], "mu", mu, "one row or one column")
        arrays["mu"] = mu.ravel()
    cov = reader.matrix(sources["cov"], "cov") if "cov" in sources else None
    noise = noises[0] if noises else Gaussian(sigma=per_bin("sigma"), cov=cov)
    stated = {"constraints": constraints, "background": per_bin("background")}
    problem = Problem(K, noise=noise, **stated, progress=options["progress"])
    return problem, arrays | {"h": h}, list(reader.readings.values())
