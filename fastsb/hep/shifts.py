"""Systematic shifts as analysts give them, and what each does to the expected data."""

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ..common import Floats, Ints
from ..common.binning import common_axes
from .histograms import Binned, unrolled
from .migration import Migration, fakes_in
from .response_statistics import variances_of
from .smoothing import smoothed

ASYMMETRY = " (asymmetry)"  # ends the name of a pair's second parameter
_SIDED = re.compile(r"(.+?)(?:[_.-]+1?((?i:up|down|dn|dw))|(Up|Down|UP|DOWN))")
_SIDES = ("up", "down")
_PARTS = ("response", "truth", "measured", "backgrounds")


class Template(NamedTuple):
    """The histograms that change when one cause is shifted by a standard deviation."""

    migration: Migration | None
    measured: Binned | None
    backgrounds: dict[str, Binned]

    @property
    def readings(self) -> list[str]:
        parts = [self.migration, self.measured, *self.backgrounds.values()]
        return [line for one in parts if one is not None for line in one.readings]


class Nominal(NamedTuple):
    """What the templates are compared with, and how their histograms are read."""

    migration: Migration
    measured: Binned | None
    backgrounds: dict[str, Binned]
    read_response: Callable[[str, Any, Any], Migration]  # with its own truth, or None
    read_measured: Callable[[str, Any], Binned]
    read_background: Callable[[str, Any], Binned]


def cause_and_side(name: str) -> tuple[str, ...]:
    """Those of a name such as JES_up or JESDown; or else the name alone."""
    if not (found := _SIDED.fullmatch(name)):
        return (name,)
    return found[1], "up" if (found[2] or found[3]).lower() == "up" else "down"


def read_shift(name: str, given: Any, nominal: Nominal) -> list[Template]:
    """One template, or those of both sides."""
    label = f"shifts[{name!r}]"
    is_pair = isinstance(given, tuple) and len(given) == 2
    if is_pair and not isinstance(given[1], list) and np.ndim(given[1]) != 1:
        raise ValueError(f'{label} is a pair: name its sides, as in {{"up": ..., "down": ...}}')
    keys = {str(key).lower(): key for key in given} if isinstance(given, Mapping) else {}
    if keys.keys().isdisjoint(_SIDES):
        return [_read_template(label, given, nominal)]
    if others := [key for word, key in keys.items() if word not in _SIDES]:
        raise ValueError(f"{label} has {others[0]!r} beside a side: put it inside each side")
    if absent := [side for side in _SIDES if side not in keys or given[keys[side]] is None]:
        raise ValueError(
            f"{label} lacks its {absent[0]!r} side: pass it, or pass the other template by itself "
            "to have it mirrored"
        )
    return [_read_template(f"{label}[{side!r}]", given[keys[side]], nominal) for side in _SIDES]


def _read_template(label: str, given: Any, nominal: Nominal) -> Template:
    own = given if isinstance(given, Mapping) else {"response": given}
    needs_response = not own.get("backgrounds") or "truth" in own or "measured" in own
    if not set(own) <= set(_PARTS) or (needs_response and "response" not in own):
        raise ValueError(
            f'{label} must be a response, or a dict with "response" and "truth", "measured" or '
            '"backgrounds"; or with "up" and "down"'
        )
    migration = measured = None
    if "response" in own:
        migration = nominal.read_response(label, own["response"], own.get("truth"))
        for axes in ("true_axes", "measured_axes"):
            expected = getattr(nominal.migration, axes)
            common_axes(label, getattr(migration, axes), "the response", expected)
    if own.get("measured") is not None:
        if nominal.measured is None:
            raise ValueError(f"{label} has a measured spectrum, so pass the nominal one too")
        measured = nominal.read_measured(f"{label}['measured']", own["measured"])
    backgrounds = own.get("backgrounds") or {}
    if not isinstance(backgrounds, Mapping) or backgrounds.keys() - nominal.backgrounds.keys():
        raise ValueError(
            f"{label}['backgrounds'] must be a dict whose names are among those of the "
            f"backgrounds, {list(nominal.backgrounds)}"
        )
    read = nominal.read_background
    shifted = {name: read(f"{label}[{name!r}]", one) for name, one in backgrounds.items()}
    return Template(migration, measured, shifted)


class Effect(NamedTuple):
    """What a template does to the n means."""

    change: Floats
    size: Floats  # of the nominal histograms that it replaces
    variance: Floats  # of the template's statistics
    nominal_variance: Floats


def _effect(
    template: Template, nominal: Nominal, fitted: Ints, factors: Floats, scale: float
) -> Effect:
    parts = [
        _of_background(one, nominal.backgrounds[name]) for name, one in template.backgrounds.items()
    ]
    if (shifted := template.migration) is not None:
        found = _of_response(shifted, nominal.migration, fitted, factors)
        if template.measured is not None and nominal.measured is not None:
            fakes = fakes_in(shifted, template.measured) * _size_ratio(nominal.migration, shifted)
            more = scale * (fakes - fakes_in(nominal.migration, nominal.measured))
            found = found._replace(change=found.change + more)
        parts.append(found)
    return Effect(*np.sum(parts, axis=0))


def _size_ratio(nominal: Migration, shifted: Migration) -> float:
    return float(nominal.generated[nominal.inside].sum() / shifted.generated[nominal.inside].sum())


def _of_response(shifted: Migration, nominal: Migration, fitted: Ints, factors: Floats) -> Effect:
    inside = nominal.inside  # in this order of operations, which stored checkpoints digest
    counts = shifted.counts * nominal.generated[inside].sum() / shifted.generated[inside].sum()
    moved = shifted.probabilities * nominal.generated
    counts[:, fitted] = np.where(shifted.generated > 0, moved, nominal.counts)[:, fitted]
    own, theirs = variances_of(shifted), variances_of(nominal)
    nominal_variance = np.zeros(len(counts)) if theirs is None else theirs @ factors**2
    variance = nominal_variance
    if own is not None:
        variance = own @ (factors * _size_ratio(nominal, shifted)) ** 2
    change, size = (counts - nominal.counts) @ factors, np.abs(nominal.counts) @ factors
    return Effect(change, size, variance, nominal_variance)


def variances_of_background(binned: Binned) -> Floats | None:
    """Fractions cannot be their own variances: such a histogram is a prediction.

    So are whole numbers without variances, since a background has been scaled to the data.
    """
    is_prediction = binned.repeats_values and np.any(unrolled(binned.values) % 1)
    return None if binned.variances is None or is_prediction else unrolled(binned.variances)


def _of_background(shifted: Binned, nominal: Binned) -> Effect:
    values, theirs = unrolled(nominal.values), variances_of_background(nominal)
    theirs = np.zeros(len(values)) if theirs is None else theirs
    own = variances_of_background(shifted)
    change = unrolled(shifted.values) - values
    return Effect(change, np.abs(values), theirs if own is None else own, theirs)


def _halves(effects: list[Effect]) -> list[tuple[Floats, Floats]]:
    """The change of each parameter, and its variance if all samples are independent.

    A pair has two: half the difference of its sides, and half their sum.
    """
    if len(effects) == 1:
        return [(effects[0].change, effects[0].variance + effects[0].nominal_variance)]
    up, down = effects
    variance = (up.variance + down.variance) / 4
    shared = (np.sqrt(up.nominal_variance) + np.sqrt(down.nominal_variance)) ** 2 / 4
    return [
        ((up.change - down.change) / 2, variance),
        ((up.change + down.change) / 2, variance + shared),
    ]


class Shift(NamedTuple):
    """What one cause does to the n means."""

    changes: dict[str, Floats]  # by the ending of each parameter's name
    size: Floats  # of the nominal histograms that it replaces
    noise: Floats | None  # the variances that its templates leave, if they are allowed for


def shift_of(
    templates: list[Template],
    nominal: Nominal,
    fitted: Ints,
    factors: Floats,
    scale: float,
    statistics: bool,
) -> Shift:
    """`factors` take each cell of the simulation to the data, and `scale` takes the whole.

    With `statistics` the zigzag of the templates is taken out. A fit would otherwise measure the
    parameter by it, though nature has no such zigzag.
    """

    def at(weights: Floats) -> tuple[list[tuple[Floats, Floats]], Floats]:
        effects = [_effect(one, nominal, fitted, weights, scale) for one in templates]
        return _halves(effects), np.max([one.size for one in effects], axis=0)

    # The pilot has wiggles and may have zeros, so judge a template at the simulation's spectrum.
    (halves, size), (plain, plain_size) = at(factors), at(np.full(len(factors), scale))
    divisor, changes, noises = np.where(plain_size > 0, plain_size, np.inf), {}, []
    for ending, (change, _), (own, variance) in zip(("", ASYMMETRY), halves, plain, strict=False):
        if np.all(np.abs(own) <= 1e-9 * plain_size):
            continue
        changes[ending], relative, variance = change, own / divisor, variance / divisor**2
        smooth, share = smoothed(relative, variance * statistics, nominal.migration.measured_axes)
        if share is not None:
            changes[ending] = change + (smooth - relative) * size
            # What was taken out may be real, so no bin's error is less than that.
            noises.append(np.maximum(share * variance, (smooth - relative) ** 2) * size**2)
    return Shift(changes, size, np.sum(noises, axis=0) if noises else None)
