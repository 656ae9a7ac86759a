"""The commands that test values of a functional."""

from pathlib import Path
from typing import Any

import click

from ..common import Table
from ..common.reporting import to_plain
from ..inference import confidence_curve, hypothesis_test, region
from .inputs import load_inputs, problem_options
from .options import alternative_option, plot_option, run_options, save_option, work_options
from .output import check_figure, save_figure, show

_method_option = click.option(
    "--method", type=click.Choice(["adaosb", "osb", "ssb"], case_sensitive=False), default="adaosb"
)


@click.command("test")
@problem_options("y", "mu")
@alternative_option
@_method_option
@save_option
@work_options
def test_values(as_json: bool, save: Path | None, **options: Any) -> None:
    """The p-value of the hypothesis h'x = mu. With several rows in --h it is one joint test.

    The files are given as for `fastsb interval`.
    """
    problem, arrays, readings = load_inputs(options)
    if "mu" not in arrays:
        raise ValueError("mu is missing: pass --mu, or an .npz file that holds it")
    result = hypothesis_test(problem, arrays["y"], arrays["h"], arrays["mu"], **options)
    show(result.to_dict() if as_json else str(result), readings)
    if save:
        result.save(save)


@click.command()
@problem_options("y", "mu")
@click.option("--points", type=click.IntRange(2), default=25, metavar="N", help="Without --mu.")
@alternative_option
@_method_option
@plot_option("A .png, .pdf or .svg file for the figure.")
@save_option
@work_options
def curve(as_json: bool, plot: Path | None, save: Path | None, **options: Any) -> None:
    """P-values for the values in --mu, or for a range around the best fit.

    The files are given as for `fastsb interval`.
    """
    if plot:
        check_figure(plot)
    problem, arrays, readings = load_inputs(options)
    result = confidence_curve(problem, arrays["y"], arrays["h"], arrays.get("mu"), **options)
    show(result.to_dict() if as_json else str(result), readings)
    if save:
        result.save(save)
    if plot:
        from ..plot import confidence_curve as draw

        with save_figure(plot) as ax:
            draw(result, ax=ax)


@click.command("region")
@problem_options("y", "mu")
@click.option("--points", type=click.IntRange(3), default=32, metavar="N", help="Of the outline.")
@_method_option
@plot_option("A .png, .pdf or .svg file for the outline.")
@run_options(level=0.95)
def joint_region(points: int, as_json: bool, plot: Path | None, **options: Any) -> None:
    """The joint region of the rows of --h: whether it holds --mu, or else its outline, for two.

    The files are given as for `fastsb interval`.
    """
    if plot:
        check_figure(plot)
    problem, arrays, readings = load_inputs(options)
    found = region(problem, arrays["y"], arrays["h"], **options)
    report, lines = found.to_dict(), [str(found)]
    if "mu" in arrays:
        report["contains"] = found.contains(arrays["mu"])
        lines.append(f"It {'holds' if report['contains'] else 'does not hold'} mu.")
    if plot or "mu" not in arrays:
        report["outline"] = to_plain(outline := found.outline(points))
        body = [[f"{value:.7g}" for value in point] for point in outline]
        lines.append(Table(body, ["h[0]'x", "h[1]'x"]).render())
    show(report if as_json else "\n".join(lines), readings)
    if plot:
        from ..plot import region as draw

        with save_figure(plot) as ax:
            draw(found, points=points, ax=ax)
