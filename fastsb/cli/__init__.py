"""The `fastsb` command."""

import os
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import Any

import click
from numba.core import event
from tqdm import tqdm

from ..common import SolverError
from ..common.reporting import printable
from ..common.version import __version__
from . import ahead, gof, hypotheses, intervals, reuse, saved, studies, unfold


@click.group(
    commands=[
        intervals.example,
        intervals.interval,
        hypotheses.test_values,
        hypotheses.curve,
        hypotheses.joint_region,
        saved.show_saved,
        studies.coverage_of_files,
        studies.study,
        unfold.unfold_files,
        reuse.reuse,
        reuse.scan_bounds,
        reuse.choose_bounds,
        gof.gof,
        ahead.compile_all,
    ],
    context_settings={"show_default": True},
)
@click.version_option(__version__, prog_name="fastsb")
def fastsb() -> None:
    """Confidence intervals for h'x, where y = K x + noise and x is constrained."""


def _say(message: object) -> None:
    """One line on standard error, clear of any progress bar."""
    tqdm.write(f"fastsb: {printable(' '.join(str(message).split()))}", file=sys.stderr)


class _CompileNotice(event.Listener):
    said = False

    def on_start(self, _: Any) -> None:
        if not self.said:
            self.said = True
            _say("compiling kernels for this machine; later runs reuse them")

    def on_end(self, _: Any) -> None:
        pass


def execute(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit code."""
    try:
        with warnings.catch_warnings(), event.install_listener("numba:compile", _CompileNotice()):
            warnings.simplefilter("default", UserWarning)
            warnings.showwarning = lambda message, *_, **__: _say(f"warning: {message}")
            return fastsb.main(arguments, "fastsb", standalone_mode=False) or 0
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return error.exit_code
    except click.ClickException as error:
        _say(f"error: {error.format_message()}")
        return error.exit_code
    except (ValueError, SolverError, MemoryError, ImportError, OSError) as error:
        _say(f"error: {str(error) or 'out of memory'}")
        return 1


def _interrupt(*_: object) -> None:
    # An orderly exit would wait for the compiler or for LAPACK, and a checkpoint is always whole.
    os.write(2, b"\nfastsb: interrupted\n")
    os._exit(130)


def main() -> None:
    signal.signal(signal.SIGINT, _interrupt)
    sys.exit(execute())
