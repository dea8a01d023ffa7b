"""Which files could change the result of a check."""

import posixpath
import re
from functools import lru_cache
from typing import NamedTuple

_PROSE = re.compile(
    r"\.(md|mdx|mdc|markdown|rst|adoc|txt|log|out|bak|orig|tmp|pid|patch|diff|pyc|tsbuildinfo"
    r"|db|sqlite3?(-\w+)?|exe|o|class|png|jpe?g|gif|svg|ico|webp|pdf)$"
    r"|(^|/)(README|LICEN[CS]E|CHANGELOG|CHANGES|NOTICE|AUTHORS|CODEOWNERS|CONTRIBUTING|COPYING"
    r"|\.gitignore|\.gitattributes|\.gitkeep|\.DS_Store|\.coverage|coverage\.xml|\.env\.example)$",
    re.I,
)
_READ_BY_TOOLS = re.compile(r"(^|/)(requirements|constraints|CMakeLists)[^/]*\.txt$")
_ASIDE = re.compile(
    r"^(docs?|documentation|dist|build|target|out|coverage|htmlcov|tmp|logs)(/|$)"
    r"|(^|/)(node_modules|__pycache__|\.(venv|next|turbo|cache|\w+_cache))(/|$)"
    r"|(^|/)\.(?!(cargo|config|mvn|storybook)/)[^/]+/"  # The settings and notes of other tools.
)
_DRIVE = re.compile(r"^([A-Za-z]):/")
_TEST = re.compile(r"(^|/)(tests?|__tests__|e2e)/|(^|/)test_[^/]*$|[._](test|spec)\.\w+$")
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


class Sort(NamedTuple):
    """What decides whether a file that matters bears on one check."""

    language: str | None
    is_test: bool

    def bears_on(self, kind: str, tool: str) -> bool:
        """Tests may drive anything. A compiler or a linter reads one language."""
        if kind == "build" and self.is_test:
            return False
        read = _OF_TOOL.get(tool.partition(" ")[0])
        if kind == "types" and self.language in ("shell", "style"):
            return False
        if kind == "lint" and self.language == "shell":  # Few lint scripts read it.
            return read == "shell"
        return kind == "tests" or None in (read, self.language) or read == self.language


def sort_of(path: str) -> Sort:
    return Sort(_OF_SUFFIX.get(path.rpartition(".")[2]), bool(_TEST.search(path)))


def posix_form(path: str) -> str:
    """A path of Windows, as its bash spells it."""
    return _DRIVE.sub(lambda found: f"/{found[1].lower()}/", path.replace("\\", "/"))


@lru_cache(maxsize=4096)
def matters(path: str, top: str = "") -> bool:
    """Documentation, logs, caches and what lies outside the project's folder `top` do not.

    A relative path is taken from `top`.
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
    return not _ASIDE.search(path) and bool(_READ_BY_TOOLS.search(path) or not _PROSE.search(path))
