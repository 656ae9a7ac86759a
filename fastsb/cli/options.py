"""The options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from ..common.arrays import Floats
from ..constraints.rows import NAMES
from ..examples import EXAMPLES
from ..likelihoods import Poisson, Symmetric
from ..methods import METHODS, PO, AdaOSB, Affine, Method

Decorator = Callable[[Any], Any]

_VARIANTS = [
    AdaOSB(sliced=False),
    AdaOSB(calibration="uniform"),
    AdaOSB(calibration="uniform", sliced=False),
]
_READY = METHODS | {method.name: method for method in _VARIANTS}
_LINEAR = {"po": PO, "affine": Affine}
METHOD_NAMES = [*_READY, *_LINEAR]

_SOURCES = {
    "K": "The response, one row for each bin of the data.",
    "y": "The data.",
    "x": "The truth to simulate from.",
    "h": "The functional, or one in each row.",
    "sigma": "The noise's standard deviation: one number, or one for each bin.",
    "cov": "The noise's covariance, in place of --sigma.",
    "background": "A known background: one number, or one for each bin.",
    "A": "The rows of further constraints A x <= b.",
    "b": "Their limits.",
    "pilot": "A guess at x that does not depend on the data, for po and affine.",
}

decimal_option = click.option(
    "--decimal",
    type=click.Choice(["point", "comma"]),
    help="The decimal mark of text files, where that is ambiguous.",
)


def plot_option(text: str) -> Decorator:
    return click.option("--plot", type=click.Path(dir_okay=False, path_type=Path), help=text)


def folder_option(text: str) -> Decorator:
    return click.option("--out", type=click.Path(file_okay=False, path_type=Path), help=text)


def example_name(*others: str) -> Decorator:
    return click.argument("name", type=click.Choice([*EXAMPLES, *others], case_sensitive=False))


def method_option(linear: bool) -> Decorator:
    names = click.Choice(METHOD_NAMES if linear else list(_READY), case_sensitive=False)
    return click.option("--method", type=names, default="adaosb")


def constraint_names(given: tuple[str, ...], others: bool = False) -> list[str]:
    """The names that --constraints lists. `others` says whether rows are given too."""
    words = [word.strip() for names in given for word in names.split(",")]
    if not words and not others:
        raise ValueError(
            "name the constraints: --constraints nonnegative, say, or --constraints none"
        )
    if "none" not in map(str.lower, words):
        return words
    if len(words) > 1 or others:
        raise ValueError("--constraints none contradicts the other constraints that are given")
    return []


def named_method(name: str, pilot: Floats | None) -> Method:
    if name not in _LINEAR:
        return _READY[name]
    if pilot is None:
        raise ValueError(f"method {name} needs --pilot")
    return _LINEAR[name](pilot)


def stack(*decorators: Decorator) -> Decorator:
    def decorate(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def run_options(level: float | None) -> Decorator:
    """These reach a command as `as_json`, and as the library's own keywords."""
    return stack(
        click.option("--level", type=float, default=level, help="The confidence level."),
        click.option(
            "--seed",
            "rng",
            type=click.IntRange(0),
            metavar="N",
            help="Drawn and shown if not given.",
        ),
        click.option(
            "--workers", type=click.IntRange(1), metavar="N", help="Threads; all cores by default."
        ),
        click.option("--json", "as_json", is_flag=True, help="Print JSON, with full precision."),
        click.option("--progress/--no-progress", default=None, help="By default on a terminal."),
    )


def problem_options(without: str) -> Decorator:
    """The user's files, which `take_sources` collects."""
    bundle = click.Path(exists=True, dir_okay=False, path_type=Path)
    return stack(
        click.argument("bundle", metavar="[FILE.npz]", required=False, type=bundle),
        *(
            click.option(f"--{role}", role, metavar="SOURCE", help=text)
            for role, text in _SOURCES.items()
            if role != without
        ),
        click.option(
            "--constraints",
            multiple=True,
            metavar="NAMES",
            help=f"Any of {', '.join(NAMES)}, joined by commas; or none.",
        ),
        click.option("--poisson", is_flag=True, help="The data are counts, in place of --sigma."),
        click.option(
            "--symmetric", is_flag=True, help="The noise is only known to be so; for sps."
        ),
        decimal_option,
    )


def take_sources(options: dict[str, Any]) -> tuple[Any, ...]:
    """Remove the problem's options, as the arguments of `load_inputs`."""
    sources = {role: options.pop(role) for role in _SOURCES if role in options}
    noises = [kind() for kind in (Poisson, Symmetric) if options.pop(kind.__name__.lower())]
    bundle, constraints, decimal = map(options.pop, ("bundle", "constraints", "decimal"))
    return bundle, sources, constraints, decimal, noises
