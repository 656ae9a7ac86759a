"""The options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from ..common import Floats
from ..common.files.writing import check_target
from ..constraints.smooth import Smooth
from ..examples import EXAMPLES
from ..methods import ALTERNATIVES, METHODS, PO, AdaOSB, Affine, Method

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

alternative_option = click.option(
    "--alternative",
    type=click.Choice(list(ALTERNATIVES), case_sensitive=False),
    default="two-sided",
    help="less is for an upper limit; greater for a lower one, or a discovery.",
)


def _new_file(_: Any, __: Any, path: Path | None) -> Path | None:
    if path:
        check_target(path)
    return path


save_option = click.option(
    "--save",
    type=click.Path(dir_okay=False, path_type=Path),
    callback=_new_file,
    help="A new JSON file for the result, which `fastsb show` and fastsb.load open.",
)


def _levels(text: str) -> float | list[float]:
    """One level, or several joined by commas."""
    levels = [float(word) for word in str(text).split(",")]
    if len(levels) > 1 and not all(0 < level < 1 for level in levels):
        raise ValueError(f"write levels between 0 and 1 with a point, as in 0.68,0.95, not {text}")
    return levels if len(levels) > 1 else levels[0]


def _bound(text: str) -> Any:
    """One number, or several joined by commas, of which any may be none."""
    if "%" in text:
        raise ValueError(f"write a plain number, such as --step 1.1 or --bend 0.05, not {text}")
    values = [None if word.strip().lower() == "none" else float(word) for word in text.split(",")]
    return values if len(values) > 1 else values[0]


BOUND = click.types.FuncParamType(_bound)


def plot_option(text: str) -> Decorator:
    return click.option("--plot", type=click.Path(dir_okay=False, path_type=Path), help=text)


def folder_option(text: str) -> Decorator:
    return click.option("--out", type=click.Path(file_okay=False, path_type=Path), help=text)


def example_name(*others: str) -> Decorator:
    return click.argument("name", type=click.Choice([*EXAMPLES, *others], case_sensitive=False))


def method_option(linear: bool, default: str | None = "adaosb") -> Decorator:
    names = click.Choice(METHOD_NAMES if linear else list(_READY), case_sensitive=False)
    return click.option("--method", type=names, default=default)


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


smooth_options = stack(
    click.option(
        "--step",
        type=BOUND,
        metavar="FACTOR",
        help="Assume that the spectrum over the reference changes by at most this from bin to bin.",
    ),
    click.option(
        "--bend",
        type=BOUND,
        metavar="SHARE",
        help="Assume that its second differences are at most this share of it.",
    ),
    click.option(
        "--reference", metavar="SOURCE", help="The expected shape, for --step and --bend."
    ),
)


def smooth_constraint(reference: Any, step: Any, bend: Any) -> list[Smooth]:
    """That of the `smooth_options`, if they state one."""
    if step is None and bend is None:
        if reference is not None:
            raise ValueError("--reference is for --step or --bend, and neither is given")
        return []
    return [Smooth(reference, step=step, bend=bend)]


# These reach a command as `as_json`, and as the library's own keywords.
work_options = stack(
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


def run_options(level: float | None, several: bool = False) -> Decorator:
    """The same, after --level."""
    text = f"The confidence level{', or several joined by commas' if several else ''}."
    kind = _levels if several else float
    return stack(
        click.option("--level", type=kind, default=level, metavar="FLOAT", help=text), work_options
    )
