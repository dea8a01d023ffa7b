"""Spells paths from the project's top, and tells which files could change a check's result."""

import posixpath
import re
from functools import lru_cache
from typing import NamedTuple

from ledger.vocabulary.worktree import is_stub

_PROSE = re.compile(
    r"\.(md|mdx|mdc|markdown|rst|adoc|txt|log|out|bak|orig|tmp|pid|patch|diff|pyc|tsbuildinfo"
    r"|db|sqlite3?(-\w+)?|exe|o|class|png|jpe?g|gif|svg|ico|webp|pdf)$"
    r"|(^|/)(README|LICEN[CS]E|CHANGELOG|CHANGES|NOTICE|AUTHORS|CODEOWNERS|CONTRIBUTING|COPYING"
    r"|\.gitignore|\.gitattributes|\.gitkeep|\.DS_Store|\.coverage|coverage\.xml|\.env\.example)$",
    re.I,
)
_READ_BY_TOOLS = re.compile(r"(^|/)(requirements|constraints|CMakeLists)[^/]*\.txt$")
_CACHE = re.compile(
    r"(^|/)(node_modules|__pycache__|\.(venv|next|turbo|cache|\w+_cache|coverage|DS_Store))(/|$)"
    r"|\.(pyc|tsbuildinfo)$"
)
_TEST_DATA = re.compile(r"(^|/)(tests?|__tests__|__snapshots__|testdata|fixtures)/(?!(.*/)?README)")
_OUTPUT = r"^(dist|build|target|out|coverage|htmlcov|tmp|logs)(/|$)"
_ASIDE = re.compile(
    rf"{_OUTPUT}|^(docs?|documentation)(/|$)"
    r"|(^|/)\.(?!(cargo|config|mvn|storybook)/)[^/]+/"  # The settings and notes of other tools.
)
_DRIVE = re.compile(r"^([A-Za-z]):/")
_TEST = re.compile(
    r"(^|/)(tests?|specs?|__tests__|__snapshots__|testdata|e2e)(/|$)|(^|/)(test_[^/]*|tests?\.\w+)$"
    r"|[._](tests?|spec)\.\w+$|[a-z]Tests?(\.\w+$|/)"
)
_CHECK_SETTINGS = re.compile(
    r"(^|/)(conftest\.py|(pytest|tox|mypy)\.ini|setup\.cfg|noxfile\.py|(pyproject|ledger)\.toml"
    r"|\.?(ruff|clippy|nextest|bunfig)\.toml|(package|biome|pyrightconfig|tsconfig[^/]*)\.json"
    r"|(jest|vitest|playwright|cypress|eslint)\.(config|setup)\.\w+|phpunit\.xml[^/]*"
    r"|\.(coveragerc|flake8|pylintrc|rspec|mocharc|eslint|golangci|rubocop)[^/]*"
    r"|Makefile|[Jj]ustfile)$"
)
_LANGUAGES = {
    "python": ("py pyi", "ruff flake8 pylint mypy pyright basedpyright ty pyrefly"),
    "javascript": ("js jsx mjs cjs ts tsx mts vue svelte", "tsc tsgo vue-tsc eslint biome oxlint"),
    "go": ("go", "go golangci-lint staticcheck"),
    "rust": ("rs", "cargo"),
    "shell": ("sh bash zsh", "shellcheck"),
    "style": ("css scss", "stylelint"),
}
_OF_SUFFIX = {each: name for name, (found, _) in _LANGUAGES.items() for each in found.split()}
_OF_TOOL = {each: name for name, (_, found) in _LANGUAGES.items() for each in found.split()}


class FileType(NamedTuple):
    """What decides whether a file that matters bears on one check."""

    language: str | None
    is_test: bool

    def bears_on(self, kind: str, tool: str) -> bool:
        """Tell whether such a file can affect a check.

        Tests may drive anything. A compiler or a linter reads one language.
        """
        if kind == "build" and self.is_test:
            return False
        read = _OF_TOOL.get(tool.partition(" ")[0])
        if kind == "types" and self.language in ("shell", "style"):
            return False
        if kind == "lint" and self.language == "shell":  # Few lint scripts read it.
            return read == "shell"
        return kind == "tests" or None in (read, self.language) or read == self.language


def file_type(path: str) -> FileType:
    return FileType(_OF_SUFFIX.get(path.rpartition(".")[2]), is_test(path))


def is_test(path: str) -> bool:
    return bool(_TEST.search(path))


def is_test_or_setting(path: str) -> bool:
    """Tell whether a file says what a check demands: it is a test, or holds a runner's settings."""
    return is_test(path) or is_check_setting(path)


def is_check_setting(path: str) -> bool:
    return bool(_CHECK_SETTINGS.search(path))


def from_top(path: str, cwd: str, top: str | None) -> str:
    """Spell a path from the project's folder `top`. One that lies outside it becomes absolute."""
    if path.startswith("~"):
        return path
    path, cwd, top = (text.replace("\\", "/") for text in (path, cwd, top or ""))
    is_absolute = path.startswith("/") or path[1:3] == ":/"
    whole = posixpath.normpath(path if is_absolute else posixpath.join(cwd, path))
    if top[1:3] == ":/" and whole.startswith(f"/{top[0].lower()}/"):  # As Windows' bash spells it.
        whole = top[:2] + whole[2:]
    return whole.removeprefix(top.rstrip("/") + "/") if top else whole


def posix_form(path: str) -> str:
    """Spell a path of Windows as its bash does."""
    return _DRIVE.sub(lambda found: f"/{found[1].lower()}/", path.replace("\\", "/"))


@lru_cache(maxsize=4096)
def matters(path: str, top: str = "") -> bool:
    """Tell whether a change to a file could change the result of a check.

    Documentation, logs, caches and what lies outside the project's folder `top` cannot, but any
    data of tests can. A relative path is taken from `top`.
    """
    if path.startswith("~"):
        return False
    top = posix_form(top)
    path = posixpath.normpath(posixpath.join(top, posix_form(path)))
    if top:
        inside = top.rstrip("/") + "/"
        if not f"{path}/".startswith(inside):
            return False
        path = path[len(inside) :]
    elif path.startswith(("/tmp/", "/private/", "/var/", "/dev/")):
        return False
    if _CACHE.search(path) or _ASIDE.search(path):
        return False
    return not _PROSE.search(path) or bool(_READ_BY_TOOLS.search(path) or _TEST_DATA.search(path))


def is_source_among_output(path: str) -> bool:
    """Tell whether a file is code in a folder such as `build`. Once it is committed, it matters."""
    return bool(re.match(_OUTPUT, path)) and file_type(path).language is not None


def is_litter(path: str, mark: int) -> bool:
    """Tell whether an untracked file is a cache or a sandbox's stub, on which no check depends."""
    return bool(_CACHE.search(path)) or is_stub(path.encode(errors="replace"), mark)
