"""The commands that run coverage studies."""

import runpy
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from ..common import Floats, as_choice
from ..common.errors import needs_extra
from ..common.reporting import printable
from ..examples import load
from ..problem import Asked, Problem, Ratio, model_of
from ..studies import StudySet, coverage, coverage_hunt
from .inputs import load_inputs, problem_options
from .options import (
    METHOD_NAMES,
    alternative_option,
    example_name,
    folder_option,
    named_method,
    run_options,
    save_option,
    stack,
)

_CONNECT_SECONDS = 10

_study_options = stack(
    click.option(
        "--methods",
        metavar="NAMES",
        help=f"Any of {', '.join(METHOD_NAMES)} and oracle, joined by commas; or "
        "FILE.py:FUNCTION for your own. By default adaosb, osb, ssb, oracle, and with a pilot the "
        "linear methods.",
    ),
    click.option("--trials", type=click.IntRange(1), default=1000, metavar="N"),
    click.option(
        "--peak-trials",
        type=click.IntRange(1),
        metavar="N",
        help="Trials at each peak of the hunt, if not as many.",
    ),
    click.option("--hunt/--no-hunt", default=True, help="Also study the hardest truths nearby."),
    click.option(
        "--checkpoint",
        type=click.Path(dir_okay=False),
        help="Save the trials here, and resume from it.",
    ),
    click.option(
        "--scheduler", metavar="ADDRESS", help="Run the trials on this Dask scheduler's workers."
    ),
    save_option,
)


@contextmanager
def _connect(address: str | None) -> Iterator[Any]:
    if address is None:
        yield None
        return
    with needs_extra("dask"):
        from distributed import Client
    with Client(address, timeout=_CONNECT_SECONDS, set_as_default=False) as client:
        if not client.nthreads():
            click.echo("fastsb: the scheduler has no workers yet; waiting for some", err=True)
        yield client


def _method(word: str, pilot: Floats | None) -> tuple[str, Any]:
    """One entry of --methods, with its name in the tables."""
    path, _, function = word.rpartition(":")
    if not path and not word.endswith(".py"):
        name = as_choice("--methods", word, [*METHOD_NAMES, "oracle"])
        return name, name if name == "oracle" else named_method(name, pilot)
    if not path.endswith(".py"):
        raise ValueError(f"--methods needs FILE.py:FUNCTION for a method of your own, not {word!r}")
    sys.path.insert(0, str(Path(path).resolve().parent))  # as `python FILE.py` would
    try:
        names = runpy.run_path(path)
    except Exception as error:
        raise ValueError(f"{path} did not run: {type(error).__name__}: {error}") from error
    if not callable(names.get(function)):
        raise ValueError(f"{path} defines no function {function!r}")
    return f"{Path(path).stem}.{function}", names[function]


def _run(
    problem: Problem,
    x: Floats,
    h: Asked,
    pilot: Floats | None,
    readings: list[str],
    *,
    methods: str | None,
    hunt: bool,
    peak_trials: int | None,
    scheduler: str | None,
    as_json: bool,
    save: Path | None,
    **options: Any,
) -> StudySet:
    """Run a study and print it."""
    linear = pilot is not None and model_of(problem).is_normal and not isinstance(h, Ratio)
    default = "adaosb,affine,po,osb,ssb,oracle" if linear else "adaosb,osb,ssb,oracle"
    words = dict.fromkeys(word.strip() for word in (methods or default).split(","))
    options["methods"] = dict(_method(word, pilot) for word in words)
    with _connect(scheduler) as options["client"]:
        if hunt:
            found = coverage_hunt(problem, x, h, peak_trials=peak_trials, **options)
        else:
            found = StudySet({"given": coverage(problem, x, h, **options)})
    if save:
        found.save(save)
    # In JSON every key names a study, so there the readings go to standard error.
    for line in readings:
        click.echo(printable(line), err=as_json)
    click.echo(found.to_json() if as_json else found)
    return found


@click.command("coverage")
@problem_options("x", "pilot")
@alternative_option
@_study_options
@folder_option("A folder for the table, its JSON and its figure.")
@run_options(level=0.95)
def coverage_of_files(out: Path | None, **options: Any) -> None:
    """Measure how often each method covers on your problem, and how long its intervals are.

    The files are given as for `fastsb interval`, with the truth --x in place of the data.
    """
    problem, arrays, readings = load_inputs(options)
    folder = out and _open_folder(out)
    found = _run(problem, arrays["x"], arrays["h"], arrays.get("pilot"), readings, **options)
    if folder:
        folder.add_study(found)
        folder.save()


@click.command()
@example_name()
@_study_options
@folder_option("The folder to write; by default NAME-LEVEL.")
@run_options(level=0.68)
def study(name: str, out: Path | None, **options: Any) -> None:
    """Run the coverage study of an example, and write its table and figures."""
    chosen = load(name)
    folder = _open_folder(out or Path(f"{name}-{options['level']:g}"))
    found = _run(chosen.problem, chosen.x, chosen.h, chosen.pilot, [], **options)
    folder.add_study(found)
    shared = {key: options[key] for key in ("level", "workers", "progress")}
    folder.add_illustrations(chosen, found["given"].seed, **shared)
    folder.save()
    click.echo(f"fastsb: wrote the table and the figures to {folder.path}", err=True)


def _open_folder(path: Path) -> Any:
    from .reports import ReportFolder

    return ReportFolder(path)
