"""What a user installs is whole, and runs away from the checkout."""

import shutil
import subprocess
import sys
import zipfile
from importlib.util import find_spec

import pytest

from tests.support import ROOT, needs

LAYERS = ("commands", "projections", "queries")


def git(*words, cwd):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    return subprocess.check_output(["git", *identity, *words], cwd=cwd, text=True)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The source as it is now, committed or not, in a repository of its own."""
    copy = tmp_path_factory.mktemp("source")
    for name in ("ledger", *LAYERS):
        shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, copy)
    for words in (["init"], ["add", "."], ["commit", "--message=copy"]):
        git(*words, cwd=copy)
    return copy


def pip(*words):
    offline = ("--quiet", "--no-deps", "--no-index", "--no-build-isolation")
    subprocess.run([sys.executable, "-m", "pip", *words, *offline], check=True)


@pytest.mark.slow
def test_a_wheel_from_a_git_url_holds_every_file_and_runs(repository, tmp_path, empty):
    pip("wheel", f"git+file://{repository}", "--wheel-dir", tmp_path)
    [wheel] = tmp_path.glob("*.whl")
    packed = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    assert packed == {
        f"loop_ledger/{name}" if name.startswith(LAYERS) else name
        for name in git("ls-files", "ledger", *LAYERS, cwd=repository).split()
    }
    pip("install", wheel, "--target", site := tmp_path / "site")
    where = "import ledger, loop_ledger.commands as c; print(ledger.__file__, c.__file__)"
    env = {"PYTHONPATH": site, "HOME": tmp_path / "home"}
    assert subprocess.check_output([sys.executable, "-c", where], env=env).count(bytes(site)) == 2
    for words in (["init"], ["replay"], ["report", "summary"], ["report", "--html", "page.html"]):
        subprocess.run([site / "bin" / "ledger", *words], env=env, check=True)
    assert "<html" in (empty.path / "page.html").read_text()


@needs("mypy", find_spec("mypy"))
def test_a_users_program_passes_strict_mypy_against_an_install(repository, tmp_path):
    pip("install", f"git+file://{repository}", "--target", site := tmp_path / "site")
    programs = [
        ROOT / "tests/commands/api/typed_program.py",
        ROOT / "examples/orders_projection.py",
    ]
    copies = [shutil.copy(program, ".") for program in programs]
    mypy = [sys.executable, "-m", "mypy", "--strict", *copies]
    subprocess.run(mypy, env={"PYTHONPATH": site}, check=True)
