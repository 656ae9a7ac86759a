"""The command that tests one column of a file against a distribution."""

from pathlib import Path
from typing import Any

import click
import numpy as np

from ..gof import smooth_test
from ..gof.calibration import DRAWS
from .figures import check_figure, save_figure
from .files import Reader, misshapen
from .options import decimal_option, run_options


def _family(name: str) -> Any:
    from scipy import stats

    family = getattr(stats, {"normal": "norm", "exponential": "expon"}.get(name, name), None)
    if not isinstance(family, stats.rv_continuous | stats.rv_discrete):
        raise ValueError(
            f"--dist must name one of scipy.stats, such as norm or poisson, not {name!r}"
        )
    return family


@click.command()
@click.argument("source")
@click.option("--dist", required=True, metavar="NAME", help="A distribution of scipy.stats.")
@click.option("--parameters", metavar="NUMBERS", help="Its shapes, loc and scale, such as 0,2.5.")
@click.option("--fit", is_flag=True, help="Fit them to the sample instead, and allow for that.")
@click.option("--max-order", type=click.IntRange(1), default=6, show_default=True, metavar="M")
@click.option(
    "--select",
    type=click.Choice(["aic", "bic", "none"], case_sensitive=False),
    default="aic",
    show_default=True,
)
@click.option(
    "--plot", type=click.Path(dir_okay=False, path_type=Path), help="A file for the figure."
)
@click.option(
    "--draws",
    type=click.IntRange(1),
    default=DRAWS,
    show_default=True,
    metavar="N",
    help="Simulated samples, where they are needed.",
)
@decimal_option
@run_options(level=0.95)
def gof(
    source: str,
    dist: str,
    parameters: str | None,
    fit: bool,
    select: str,
    plot: Path | None,
    decimal: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Test whether a sample comes from a distribution, and show where it does not.

    SOURCE is a file of one column, or FILE:NAME or FILE:2 for one of several.
    """
    if plot:
        check_figure(plot)
    reader, law = Reader(decimal), _family(dist.lower())
    sample = reader.array(source, "sample")
    if sample.size != max(sample.shape, default=1):
        raise ValueError(misshapen(source, "sample", sample, "one column"))
    if fit and (parameters or not hasattr(law, "fit")):
        raise ValueError(
            "--fit is for continuous distributions, and takes the place of --parameters"
        )
    if not fit:
        try:
            law = law(*(reader.array(parameters, "parameters").ravel() if parameters else ()))
        except TypeError:
            wanted = ", ".join(filter(None, [law.shapes, "loc", "scale" * hasattr(law, "pdf")]))
            raise ValueError(f"--parameters of {dist} are {wanted}") from None
    options |= {"select": None if select == "none" else select, "fit": law.fit if fit else None}
    test = smooth_test(np.ravel(sample), law, **options)
    click.echo(test.to_json() if as_json else test)
    if plot:
        with save_figure(plot) as (plotting, ax):
            plotting.comparison_density(test, ax=ax)
