"""What the site needs beyond its settings in mkdocs.yml."""

from pathlib import Path
from typing import Any

import griffe
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).resolve().parents[1]


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Add the README as the home page, with the files beside it that it links to."""
    readme, licence, citation = (
        (ROOT / name).read_text(encoding="utf-8")
        for name in ("README.md", "LICENSE", "CITATION.cff")
    )
    home = readme.replace("](docs/", "](").replace("](LICENSE)", "](licence.md)")
    for name, text in {"index.md": home, "licence.md": licence, "CITATION.cff": citation}.items():
        files.append(File.generated(config, name, content=text))
    return files


class Reference(griffe.Extension):
    """Adjustments to what Griffe reads from the source for mkdocstrings."""

    def on_package(self, *, pkg: griffe.Module, **_: Any) -> None:
        """Griffe does not run the code, and takes `fastsb.coverage` for the module of that name."""
        for name in map(str, pkg.exports or ()):
            if (member := pkg[name]).is_module and name in member.members:
                pkg.del_member(name)
                pkg.set_member(name, griffe.Alias(name, member[name]))

    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        """Keep a type such as `array, shape (n,)` from being read and reprinted as Python."""
        if obj.docstring:
            text = obj.docstring.value
            obj.docstring.value = text.replace(", shape (", ", shape\N{NO-BREAK SPACE}(")

    def on_class(self, *, cls: griffe.Class, **_: Any) -> None:
        """Hide the constructor of a result, which only the package calls."""
        text = cls.docstring.value if cls.docstring else ""
        if "Attributes\n" in text and "Parameters\n" not in text:
            cls.members.pop("__init__", None)
