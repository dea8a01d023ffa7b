"""Tells whether a command runs a whole suite, for a project that declares no check.

These are lists of what is known to be harmless. So a gap in them holds a gate, and never opens one.
"""

import re
from collections.abc import Iterator

from loop_ledger.projections.session.shell import Command
from loop_ledger.projections.session.shell.command import ASSIGNMENT, Words, program_of, word_set

_VARIABLES = re.compile(
    r"(CI|TZ|TERM|LANG|LC_ALL|(NO|FORCE)_COLOR|NODE_ENV|RAILS_ENV|MIX_ENV|CGO_ENABLED|RUST_LOG"
    r"|RUST_BACKTRACE|PYTHON(PATH|DONTWRITEBYTECODE|UNBUFFERED|WARNINGS|HASHSEED))=.*"
)
# Wrappers that pass on the arguments and the exit status, with their options.
_WRAPPER = re.compile(
    r"env|time|g?timeout|nice|command|exec|xvfb-run|cross-env|corepack|(ba|z)?sh|run|x|[\d.]+[smh]?"
    r"|uvx?|poetry|pipenv|pdm|hatch|rye|pixi|coverage|python[\d.]*|py|npx|npm|pnpm|yarn|bunx?"
    r"|bundle|mise|-[mBuqny]|--(|yes|no-install|frozen|locked|no-sync|quiet|dev|all-extras)"
    r"|--(with|extra|group|python)=.*"
)
_ANY_RUNNER = r"--(verbose|quiet|silent|(no-)?colou?r(=.*)?|)"
_JAVASCRIPT = (
    r"--(run|ci|bail(=\d+)?|coverage|runInBand|watch(All)?=false|no-cache|forceExit)"
    r"|--(reporters?|outputFile(\.\w+)?|maxWorkers|testTimeout|max-warnings)=.*"
)
# By program. An option with a value is written here with `=`, however it is typed.
_HARMLESS = {
    "pytest": r"-[qvxsl]+|-r[a-zA-Z]+|-n=?\w+|-p=no:cacheprovider|-W=.*|--cov(-branch)?|tests?"
    r"|--(no-header|disable-warnings|exitfirst|showlocals|strict-markers|no-cov|ff)"
    r"|--(tb|maxfail|durations|junit-?xml|capture|timeout|cov|cov-report|cov-fail-under)=.*",
    "unittest": r"-[qvfb]+|discover|--(failfast|buffer)",
    "go": r"-(v|race|cover|failfast|json)|-(timeout|coverprofile|covermode|p)=.*|-count=[1-9]\d*",
    "cargo": r"-[qv]+|-D=warnings|--(workspace|all|all-features|all-targets|locked|offline|release"
    r"|no-fail-fast|nocapture)|--(test-threads|message-format)=.*",
    "tsc": r"--(noEmit|pretty(=.*)?|strict|build)|-b",
    "ruff": r"-q|src|--no-(cache|fix)|--output-format=.*",
    "mypy": r"src|--(strict|pretty)",
    "eslint": r"src|--cache|" + _JAVASCRIPT,
    "ctest": r"--output-on-failure|-j=?\d+",
    "make": r"-s|-j=?\d*|--no-print-directory",
    **dict.fromkeys(("mvn", "mvnw"), r"-[qB]|--batch-mode"),
    **dict.fromkeys(("gradle", "gradlew"), r"-q|--(no-daemon|info|stacktrace)"),
    **dict.fromkeys(("jest", "vitest", "mocha", "npm", "pnpm", "yarn", "bun"), _JAVASCRIPT),
}
_VALUED = word_set(
    "-n -p -W -D --tb --maxfail --durations --junitxml --junit-xml --capture --timeout --cov-report"
    " --cov-fail-under -timeout -count -coverprofile --test-threads --message-format --reporter"
    " --output-format --maxWorkers --max-warnings --with --extra --group --python"
)
_TASK_RUNNERS = word_set(
    "npm pnpm yarn bun deno composer make gmake just task mise rake turbo poe mvn mvnw gradle "
    "gradlew"
)
_WHOLE_TASKS = word_set(
    "test tests t check verify lint typecheck type-check check-types types tsc build package "
    "compile clean all"
)


def essence_of(command: Command) -> Words:
    """Return the words that bear on what a command checks. Two that share them check the same."""
    program = re.sub(r"(?<=^python)[\d.]+$", "", command.program)
    harmless = re.compile(f"{_ANY_RUNNER}|{_HARMLESS.get(program, '')}")
    wrapping = command.layers[0][: len(command.layers[0]) - len(command.words)]
    wrappers = (word for word in _joined(wrapping) if not ASSIGNMENT.match(word))
    arguments = (word.removeprefix("./").rstrip("/") for word in _joined(command.arguments))
    kept = [word for word in arguments if word not in ("", ".") and not harmless.fullmatch(word)]
    if program in _TASK_RUNNERS and program != "bun" and kept[:1] == ["run"]:
        del kept[0]
    kept += (word for word in wrappers if not _WRAPPER.fullmatch(program_of((word,))))
    kept += (word for word in command.assignments if not _VARIABLES.fullmatch(word))
    return (program, *kept)


def is_whole_suite(command: Command, tool: str) -> bool:
    """Tell whether a command that is known as a check runs all of it. `tool` is its runner."""
    program, *words = essence_of(command)
    if program == "go":  # By default it takes only the package in its own folder.
        return words[1:] == ["..."]
    names = set(tool.split())
    if program in _TASK_RUNNERS:
        names |= _WHOLE_TASKS | {"run"}
    elif program in ("vitest", "nextest") or tool == "cargo nextest":
        names.add("run")
    elif program == "node":
        names.add("--test")
    return names.issuperset(words) and len(set(words)) == len(words)


def _joined(words: Words) -> Iterator[str]:
    """Join each option that is known to take a value to that value."""
    rest = iter(words)
    for word in rest:
        yield f"{word}={next(rest, '')}" if word in _VALUED else word
