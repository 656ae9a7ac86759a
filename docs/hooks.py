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


class FunctionsBeforeModules(griffe.Extension):
    """Where a function has the name of its module, a package exports the function.

    Griffe does not run the code, and would take `fastsb.coverage` for the module.
    """

    def on_package(self, *, pkg: griffe.Module, **_: Any) -> None:
        for name in map(str, pkg.exports or ()):
            if (member := pkg[name]).is_module and name in member.members:
                pkg.del_member(name)
                pkg.set_member(name, griffe.Alias(name, member[name]))
