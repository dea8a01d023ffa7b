"""Which files could change the result of a check."""

import posixpath
import re
from functools import lru_cache

_PROSE = re.compile(
    r"\.(md|mdx|mdc|markdown|rst|adoc|txt|log|out|bak|orig|tmp|pid|patch|diff|pyc|tsbuildinfo"
    r"|png|jpe?g|gif|svg|ico|webp|pdf)$"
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


@lru_cache(maxsize=4096)
def matters(path: str, top: str = "") -> bool:
    """Documentation, logs, caches and what lies outside the project's folder `top` do not.

    A relative path is taken from `top`.
    """
    if path.startswith("~"):
        return False
    path = posixpath.normpath(posixpath.join(top, path))
    if top:
        inside = top.rstrip("/") + "/"
        if not f"{path}/".startswith(inside):
            return False
        path = path[len(inside) :]
    elif path.startswith(("/tmp/", "/private/", "/var/", "/dev/")):
        return False
    return not _ASIDE.search(path) and bool(_READ_BY_TOOLS.search(path) or not _PROSE.search(path))
