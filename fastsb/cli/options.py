"""The options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from ..common import Floats
from ..examples import EXAMPLES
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
