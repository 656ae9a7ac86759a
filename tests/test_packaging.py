"""The installed package, away from the checkout."""

import os
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]

pytestmark = pytest.mark.slow
needs_git = pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a git checkout")


def run(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def scripts(tmp_path):
    """Where a fresh environment has its commands."""
    run(sys.executable, "-m", "venv", "env", cwd=tmp_path)
    return tmp_path / "env" / "bin"


def check_the_main_job(*fastsb, cwd):
    output = run(*fastsb, "example", "unfolding", "--seed", "0", cwd=cwd)
    assert "true value: 3598.249" in output
    assert [line.split()[0] for line in output.splitlines()[-3:]] == ["adaosb", "osb", "ssb"]


@needs_git
@pytest.mark.parametrize("route", ["wheel", "git URL"])
def test_an_install_of_the_last_commit_runs_the_main_job(tmp_path, scripts, route):
    source = f"git+{ROOT.as_uri()}"
    if route == "wheel":
        run("git", "clone", ROOT, "clone", cwd=tmp_path)
        run(scripts / "pip", "wheel", "--no-deps", "./clone", cwd=tmp_path)
        (source,) = tmp_path.glob("fastsb-*.whl")
    run(scripts / "pip", "install", source, cwd=tmp_path)
    check_the_main_job(scripts / "fastsb", cwd=tmp_path)


@needs_git
def test_an_unpacked_zip_installs_and_runs_in_its_own_folder(tmp_path, scripts):
    run("git", "archive", "--output", tmp_path / "source.zip", "HEAD", cwd=ROOT)
    with zipfile.ZipFile(tmp_path / "source.zip") as archive:
        archive.extractall(folder := tmp_path / "source")
    run(scripts / "pip", "install", ".", cwd=folder)
    check_the_main_job(scripts / "fastsb", cwd=folder)
    # Python started here imports the folder's package, and not the installed one.
    check_the_main_job(scripts / "python", "-m", "fastsb", cwd=folder)
    run(scripts / "python", "-m", "doctest", "README.md", cwd=folder)


def lowest_versions(*extras):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    wanted = set(project["dependencies"]).union(*map(project["optional-dependencies"].get, extras))
    assert all(">=" in requirement for requirement in wanted)
    return sorted(requirement.replace(">=", "==") for requirement in wanted)


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="some have wheels only for Python 3.11")
def test_the_lowest_versions_work(tmp_path, scripts):
    source = tmp_path / "source"
    shutil.copytree(ROOT / "fastsb", source / "fastsb")
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    python, tour = scripts / "python", Path(__file__).with_name("lowest_versions.py")
    install = scripts / "pip", "install", "--no-compile"

    run(*install, f"{source}[dask,plot]", *lowest_versions("dask", "plot"), cwd=tmp_path)
    run(python, "-m", "doctest", ROOT / "README.md", cwd=tmp_path)
    check_the_main_job(scripts / "fastsb", cwd=tmp_path)
    run(python, tour, "study_on_a_cluster", "scikit_learn_and_scipy", cwd=tmp_path)

    run(*install, *lowest_versions("hep"), cwd=tmp_path)  # which needs a later Matplotlib
    run(python, tour, "unfold_files", cwd=tmp_path)
