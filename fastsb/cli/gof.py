"""The command that tests one column of a file against a distribution."""

from pathlib import Path
from typing import Any

import click
import numpy as np

from ..common import Floats
from .inputs import Reader
from .options import decimal_option, plot_option, run_options
from .output import check_figure, save_figure, show


def _family(name: str) -> Any:
    from scipy import stats

    family = getattr(stats, {"normal": "norm", "exponential": "expon"}.get(name, name), None)
    if not isinstance(family, stats.rv_continuous | stats.rv_discrete):
        raise ValueError(
            f"--dist must name one of scipy.stats, such as norm or poisson, not {name!r}"
        )
    return family


def _sample(reader: Reader, source: str) -> Floats:
    """Nothing else fixes a sample's length, so a number that may be its header is refused."""
    array = reader.array(source, "sample")
    if array.size != max(array.shape, default=1):
        raise reader.misshapen(source, "sample", array, "one column")
    sample = array.ravel()
    if "numbers on lines 1 to" in reader.readings.get("sample", "") and "lines=" not in source:
        first, rest = sample[0], sample[1:]
        has_fractions = len(rest) > 9 and np.mean(rest % 1 != 0) > 0.5
        apart = has_fractions and not rest.min() < first < rest.max()
        if len(array) > 1 and (first == 0 or (first % 1 == 0 and apart)):
            raise ValueError(
                f"{source}: the {first:g} on line 1 may be a header, as pandas writes one. Write "
                "FILE:lines=2.. if it is, or FILE:lines=1.. if it belongs to the sample"
            )
    return sample


@click.command()
@click.argument("source")
@click.option("--dist", required=True, metavar="NAME", help="A distribution of scipy.stats.")
@click.option("--parameters", metavar="NUMBERS", help="Its shapes, loc and scale, such as 0,2.5.")
@click.option("--fit", is_flag=True, help="Fit them to the sample instead, and allow for that.")
@click.option("--max-order", type=click.IntRange(1), default=6, metavar="M")
@click.option(
    "--select", type=click.Choice(["aic", "bic", "none"], case_sensitive=False), default="aic"
)
@plot_option("A file for the figure.")
@click.option(
    "--draws",
    type=click.IntRange(1),
    default=1999,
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
    from ..gof import smooth_test

    if plot:
        check_figure(plot)
    reader, law = Reader(decimal), _family(dist.lower())
    sample = _sample(reader, source)
    if fit and (parameters or not hasattr(law, "fit")):
        raise ValueError(
            "--fit is for continuous distributions, and takes the place of --parameters"
        )
    if not fit:
        try:
            law = law(*(reader.array(parameters, "parameters").ravel() if parameters else ()))
        except TypeError:
            placing = "loc, scale" if hasattr(law, "pdf") else "loc"
            wanted = f"{law.shapes}, {placing}" if law.shapes else placing
            raise ValueError(f"--parameters of {dist} are {wanted}") from None
    options |= {"select": None if select == "none" else select, "fit": law.fit if fit else None}
    test = smooth_test(sample, law, **options)
    show(test.to_dict() if as_json else str(test), list(reader.readings.values()))
    if plot:
        from ..plot import comparison_density

        with save_figure(plot) as ax:
            comparison_density(test, ax=ax)
