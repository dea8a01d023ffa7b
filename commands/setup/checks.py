"""Finds the checks that a project already has, for its first `ledger.toml`."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from ledger.errors import InputError
from loop_ledger.commands.record.hosts.config_files import read_text

# The usual names of a make target or an npm script, the likeliest first.
_NAMES = {
    "tests": ("test", "tests"),
    "lint": ("lint",),
    "types": ("typecheck", "type-check"),
}
_NODE_LOCKS = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun", "bun.lockb": "bun"}
_PYTHON_LOCKS = {"uv.lock": "uv run ", "poetry.lock": "poetry run ", "pdm.lock": "pdm run "}
_PYTHON_FILES = ("pyproject.toml", "setup.cfg", "tox.ini", "requirements.txt")
_MANIFESTS = frozenset(
    {"Makefile", "package.json", "pyproject.toml", "pytest.ini", "go.mod", "Cargo.toml"}
    | {"setup.py", "requirements.txt"}
)
_NOT_PROJECTS = re.compile(
    r"(^|/)(\.[^/]*|docs?|examples?|samples?|fixtures|testdata|tests?|vendor|third_party"
    r"|node_modules|templates?)(/|$)"
)
_PLAIN_FOLDER = re.compile(r"\w[\w .-]*(/\w[\w .-]*)?")  # Up to two deep, and no pattern.


class FoundCheck(NamedTuple):
    kind: str
    tool: str
    run: str
    dir: str = ""


class _Package(msgspec.Struct):
    scripts: dict[str, str] = {}


def find_checks(top: str, files: list[str]) -> dict[str, FoundCheck]:
    """Return the checks by name. `files` are the project's, and lead to those in subfolders.

    A make target stands for all checks of its kind below it, and any other for those of its tool.
    """
    folders = {os.path.dirname(file) for file in files if os.path.basename(file) in _MANIFESTS}
    inner = [f for f in folders if _PLAIN_FOLDER.fullmatch(f) and not _NOT_PROJECTS.search(f)]
    found: list[FoundCheck] = []
    for folder in ["", *sorted(inner)]:
        for check in _checks_in(Path(top, folder), Path(top)):
            check = check._replace(dir=folder)
            if not any(_includes(earlier, check) for earlier in found):
                found.append(check)
    named: dict[str, FoundCheck] = {}
    for check in found:
        name = re.sub(r"[^a-z0-9]+", "-", f"{check.dir[:40]} {check.kind}".lower()).strip("-")
        named[f"{name}-{check.tool}" if name in named else name] = check
    return named


def _includes(outer: FoundCheck, inner: FoundCheck) -> bool:
    is_inside = Path(inner.dir).is_relative_to(outer.dir)
    return is_inside and outer.kind == inner.kind and outer.tool in ("make", inner.tool)


def _checks_in(folder: Path, top: Path) -> Iterator[FoundCheck]:
    yield from _make_targets(folder)
    yield from _npm_scripts(folder, top)
    if _uses_pytest(folder):
        yield FoundCheck("tests", "pytest", _python_prefix(folder) + "pytest --junitxml={report}")
    if (folder / "go.mod").is_file():
        yield FoundCheck("tests", "go", "go test ./...")
    if (folder / "Cargo.toml").is_file():
        is_workspace = "[workspace]" in _text_of(folder / "Cargo.toml")
        yield FoundCheck(
            "tests", "cargo", "cargo test --workspace" if is_workspace else "cargo test"
        )


def _make_targets(folder: Path) -> Iterator[FoundCheck]:
    texts = (_text_of(folder / name) for name in ("GNUmakefile", "makefile", "Makefile"))
    rules = re.findall(r"(?m)^([\w][\w ./-]*):(?!:?=)", next(filter(None, texts), ""))
    targets = " ".join(rules).split()
    for kind, names in _NAMES.items():
        if target := next((name for name in names if name in targets), None):
            yield FoundCheck(kind, "make", f"make {target}")


def _npm_scripts(folder: Path, top: Path) -> Iterator[FoundCheck]:
    try:
        scripts = msgspec.json.decode(_text_of(folder / "package.json"), type=_Package).scripts
    except msgspec.DecodeError:
        return
    locks = ((place / lock, name) for place in (folder, top) for lock, name in _NODE_LOCKS.items())
    manager = next((name for lock, name in locks if lock.is_file()), "npm")
    for kind, names in _NAMES.items():
        script = next((name for name in names if scripts.get(name)), None)
        if script and "no test specified" not in scripts[script]:  # What `npm init` writes.
            is_built_in = script == "test" and manager != "bun"  # `bun test` is bun's own runner.
            run = f"{manager} test" if is_built_in else f"{manager} run {script}"
            yield FoundCheck(kind, "npm", run)


def _uses_pytest(folder: Path) -> bool:
    if any("pytest" in _text_of(folder / name) for name in _PYTHON_FILES):
        return True
    patterns = ("pytest.ini", "conftest.py", "test_*.py", "*_test.py")
    places = ("", "test/", "tests/", "tests/*/")
    return any(any(folder.glob(place + pattern)) for place in places for pattern in patterns)


def _python_prefix(folder: Path) -> str:
    for lock, prefix in _PYTHON_LOCKS.items():
        if (folder / lock).is_file():
            return prefix
    environments = (f"{name}/bin/" for name in (".venv", "venv"))
    return next((place for place in environments if (folder / place / "pytest").is_file()), "")


def _text_of(path: Path) -> str:
    with suppress(InputError):
        return read_text(str(path)) if path.is_file() else ""
    return ""
