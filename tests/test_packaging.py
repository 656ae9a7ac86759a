"""The installed package, away from the checkout."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a git checkout"),
]


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("route", ["wheel", "git URL"])
def test_an_install_of_the_last_commit_runs_the_main_job(tmp_path, route):
    run(sys.executable, "-m", "venv", "env", cwd=tmp_path)
    scripts, source = tmp_path / "env" / "bin", f"git+{ROOT.as_uri()}"
    if route == "wheel":
        run("git", "clone", ROOT, "clone", cwd=tmp_path)
        run(scripts / "pip", "wheel", "--no-deps", "./clone", cwd=tmp_path)
        (source,) = tmp_path.glob("fastsb-*.whl")
    run(scripts / "pip", "install", source, cwd=tmp_path)
    output = run(scripts / "fastsb", "example", "unfolding", "--seed", "0", cwd=tmp_path)
    assert "true value: 3598.249" in output
    assert [line.split()[0] for line in output.splitlines()[-3:]] == ["adaosb", "osb", "ssb"]
