"""The command line's shifts: which histogram of which template each source is."""

from fnmatch import fnmatchcase

import click

from ..common.files.sources import Source
from .options import stack
from .publishing import by_name

Keys = tuple[str, ...]

_OTHER_SIDE = {"up": "down", "down": "up"}

shift_options = stack(
    click.option(
        "--shift",
        multiple=True,
        metavar="NAME[:up|:down][:PART]=SOURCE",
        help="A shifted response; or as PART a background's name, truth or measured.",
    ),
    click.option(
        "--shifts",
        multiple=True,
        metavar="[PART=]FILE.root:PATTERN",
        help="All that a folder holds or a pattern matches. NAME_up and NAME_down are a pair.",
    ),
)


def shift_sources(
    singles: tuple[str, ...], patterns: tuple[str, ...], backgrounds: list[str]
) -> dict[Keys, str]:
    """Each source, by the keys that lead to its place in the `shifts` of `hep.unfold`."""
    from ..hep.shifts import cause_and_side

    parts: dict[str, Keys] = {name: (name,) for name in ("response", "truth", "measured")}
    parts |= {name: ("backgrounds", name) for name in backgrounds}
    found: list[tuple[Keys, str]] = []
    for text, source in by_name("--shift", singles).items():
        name, _, last = text.rpartition(":")
        name, part = (name, parts[last]) if name and last in parts else (text, ("response",))
        stem, _, side = name.rpartition(":")
        if stem.lower().endswith((":up", ":down")):
            raise ValueError(f"--shift {text}: {side!r} must be one of {', '.join(parts)}")
        keys: Keys = (stem, side.lower()) if stem and side.lower() in ("up", "down") else (name,)
        found.append(((*keys, *part), source))
    for text in patterns:
        first, _, rest = text.partition("=")
        part, text = (parts[first], rest) if rest and first in parts else (("response",), text)
        for name, source in _matches(text).items():
            found.append(((*cause_and_side(name), *part), source))
    sources: dict[Keys, str] = {}
    for keys, source in found:
        if sources.setdefault(keys, source) != source:
            raise ValueError(f"{sources[keys]} and {source} are both the shift {':'.join(keys)}")
    sides = {keys[:2]: source for keys, source in sources.items() if keys[1] in _OTHER_SIDE}
    for (name, side), source in sides.items():
        if (name, _OTHER_SIDE[side]) not in sides:
            raise ValueError(
                f"the shift {name} lacks its {_OTHER_SIDE[side]!r} side: add it, or to have the "
                f"one side mirrored, give it only as --shift {name}={source}"
            )
    return sources


def _matches(text: str) -> dict[str, str]:
    """The sources in a ROOT file, by their names less what a pattern says before its star."""
    from ..hep.reading import names_in_root_file

    source = Source.of(text)
    if source.path.suffix.lower() != ".root" or not source.name:
        raise ValueError(f"--shifts needs FILE.root:FOLDER or FILE.root:PATTERN, not {text!r}")
    pattern = source.name if "*" in source.name else f"{source.name.rstrip('/')}/*"
    with source.named_in_faults():
        paths = [name for name, kind in names_in_root_file(source).items() if kind.startswith("TH")]
    start, settings = pattern.index("*"), "".join(f",{k}={v}" for k, v in source.settings.items())
    found = {
        path[start:]: f"{source.path}:{path}{settings}"
        for path in paths
        if fnmatchcase(path, pattern)
    }
    if not found:
        raise ValueError(f"{source.path} has no histogram that matches {pattern}")
    return found
