"""Installs the package as a user would. Its dependencies are borrowed from this environment, to save minutes."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.support import NOTES, PROJECT


def run(*words, **options):
    done = subprocess.run(list(map(str, words)), capture_output=True, encoding="utf-8", **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def as_wheel(source):
    run(sys.executable, "-m", "build", "--no-isolation", source)  # by way of the source distribution
    return next((source / "dist").glob("*.whl"))


def as_git_url(source):
    for words in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--no-verify", "-m", "Copy"]):
        run("git", "-c", "user.name=Test", "-c", "user.email=test@example.invalid", *words, cwd=source)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("package", [as_wheel, as_git_url])
def test_an_installed_copy_answers_outside_the_checkout(package, tmp_path):
    source, environment = tmp_path / "source", tmp_path / "environment"
    shutil.copytree(PROJECT / "wellread", source / "wellread", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(PROJECT / name, source)
    venv.create(environment, symlinks=os.name != "nt")
    places = sysconfig.get_paths("venv", vars={"base": environment, "platbase": environment})
    Path(places["purelib"], "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    python, command = Path(places["scripts"], "python"), Path(places["scripts"], "wellread")
    run(python, "-m", "pip", "install", "--no-deps", "--no-build-isolation", "--ignore-installed", package(source))
    shutil.rmtree(source / "wellread")

    installed = Path(run(python, "-c", "import wellread; print(wellread.__file__)", cwd=tmp_path).strip()).parent
    assert installed.is_relative_to(environment)
    assert (installed / "py.typed").exists()
    assert (installed / "__init__.pyi").exists()
    run(command, "ingest", NOTES, cwd=tmp_path)
    assert "1,850 euros" in json.loads(run(command, "ask", "How much is the rent?", "--json", cwd=tmp_path))["answer"]
