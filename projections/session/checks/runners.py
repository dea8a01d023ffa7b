"""Guesses by a command's words which check it runs: a usual runner, or a script by its name.

No list here has to be complete. A command that is not known may be any check.
"""

import re
from functools import lru_cache
from itertools import pairwise
from typing import Final, Literal

import msgspec
from msgspec.structs import replace

from loop_ledger.projections.session.paths import is_test
from loop_ledger.projections.session.shell import Command, Pattern
from loop_ledger.projections.session.shell.command import Words, operands, program_of, word_set

Kind = Literal["tests", "lint", "types", "build"]
TeamChecks = tuple[tuple[Kind, Pattern], ...]  # The `[checks]` table of a rules file.

KINDS: Final[tuple[Kind, ...]] = ("tests", "lint", "types", "build")


class Runner(msgspec.Struct, frozen=True):
    """What a command's words tell of the check that it runs."""

    kind: Kind | None  # None for a script such as `npm run ci`, which may run any.
    tool: str = ""  # `pytest`, `cargo test`; empty for a script or a target.
    part: bool = False  # It seems to pick some tests or files.
    implies: tuple[Kind, ...] = ()  # These hold too if it passes: `go test` compiles.


_COMPILED: tuple[Kind, ...] = ("types", "build")
_GROUPS: tuple[tuple[Kind, tuple[Kind, ...], str], ...] = (
    (
        "tests",
        (),
        "pytest, unittest, tox, nox, manage.py test, jest, vitest, mocha, playwright test, "
        "bun test, deno test, rspec, rails test, phpunit, bats, ctest",
    ),
    (
        "tests",
        _COMPILED,
        "go test, gotestsum, cargo test, cargo nextest, dotnet test, swift test, mix test, "
        "flutter test, bazel test",
    ),
    ("lint", (), "ruff check, flake8, pylint, eslint, oxlint, biome check, biome lint, shellcheck"),
    ("lint", _COMPILED, "go vet, golangci-lint run, cargo clippy"),
    ("types", (), "mypy, pyright, basedpyright, ty check"),
    ("types", ("build",), "tsc, tsgo, vue-tsc, svelte-check, cargo check"),
    ("build", ("types",), "go build, cargo build, next build, dotnet build, swift build"),
    ("build", (), "build, uv build, vite build, bun build, docker build"),
)
_TOOLS = {
    tool: Runner(kind, tool, implies=implies)
    for kind, implies, tools in _GROUPS
    for tool in tools.split(", ")
}
PACKAGERS: Final = word_set("npm pnpm yarn bun deno composer")
_JVM = word_set("mvn mvnw gradle gradlew")
TASKERS: Final = PACKAGERS | _JVM | word_set("make just task mise rake turbo nx")
_ONLY_ASKS = word_set(
    "--version -V --help -h --collect-only --co --listTests --list -list --init --dry-run --no-run"
)
_TASK_VALUES = word_set("-C -f -j --filter -F --prefix --cwd --dir -w --workspace -pl -x --tests")
_PICKS_PACKAGE = re.compile(r"(--filter|--workspace|-w|-F|-pl|--tests|-Dtest|TESTS?|ARGS|PKG)(=|$)")
_INTERPRETER = re.compile(r"python[\d.]*|node|tsx|bun|ruby")
_TASK_KINDS: tuple[tuple[Kind, re.Pattern[str]], ...] = (
    ("build", re.compile(r"^(build|compile|assemble|package)\b")),
    ("types", re.compile(r"\b(type ?check\w*|check ?types?|tsc|mypy)\b")),
    ("lint", re.compile(r"\b(lint|clippy|vet)\b")),
    ("tests", re.compile(r"\b(tests?|e2e)\b")),
)
_ANY_CHECK = re.compile(r"\b(checks?|ci|verify|validate|pre ?(commit|push))\b")
_CHORE = re.compile(r"\b(clean|install|setup|gen\w*|seed|watch|dev|serve|up|down|create|report)\b")
_WHOLE_TASK = word_set("run all ci check cov coverage fix py sh js mjs ts race")
_SELECTS = re.compile(
    r"(-k|-t|-g|-run|--grep|--filter|--test[Nn-]\w+-?[Pp]attern|--lf|--lib|--deselect|--package)(=|$)"
)
_SWITCH = re.compile(r"-[qvxs]+|--|--run|--verbose|-race|-short|.*=.*")  # No value follows it.
_EVERYTHING = re.compile(r"(\./)?(\.|\.\.\.|src|tests?|specs?|lib|app|run|discover|\d+)?/?")
_FILE = re.compile(r"[^*]*\w\.[a-z]{1,4}")


def runners_of(command: Command, team: TeamChecks = ()) -> tuple[Runner, ...]:
    """Return a runner for each check in a command. A team's own patterns come before ours."""
    own = tuple(Runner(kind) for kind, pattern in team if pattern.matches(command))
    return own or _runners(command.words)


@lru_cache(maxsize=4096)
def _runners(words: Words) -> tuple[Runner, ...]:
    if not words or not _ONLY_ASKS.isdisjoint(words):
        return ()
    program = re.sub(r"(?<=.)@.*|\.(exe|cmd|bat)$", "", program_of(words))
    arguments = tuple(word for word in words[1:] if not word.startswith("+"))
    if program == "tox" and arguments[:1] == ("-e",) and arguments[1:2] in (("lint",), ("mypy",)):
        return _task(arguments[1], ())
    if found := _tool(program, arguments):
        return found
    if program in TASKERS:
        return _tasks(program, arguments)
    if program in ("pre-commit", "prek") and "run" in arguments:
        return (Runner("lint", part="--files" in arguments),)
    if program == "node" and "--test" in arguments:
        return (Runner("tests", "node", _picks_part("tests", arguments)),)
    if _INTERPRETER.fullmatch(program) and arguments:
        return _runners(arguments)
    return _script(program, arguments) if program.endswith((".sh", ".py")) else ()


def _tool(program: str, arguments: Words) -> tuple[Runner, ...]:
    if runner := _TOOLS.get(" ".join((program, *arguments[:1]))):
        arguments = arguments[1:]
    runner = runner or _TOOLS.get(program)
    if runner is None or (program == "go" and "-c" in arguments):  # That only compiles.
        return ()
    picks_crate = program == "cargo" and "-p" in arguments
    return (replace(runner, part=picks_crate or _picks_part(runner.kind, arguments)),)


def _tasks(program: str, arguments: Words) -> tuple[Runner, ...]:
    named = [word for word in operands(arguments, _TASK_VALUES) if "=" not in word]
    is_explicit = named[:1] in (["run"], ["task"], ["exec"])
    named = named[1:] if is_explicit else named
    if program in PACKAGERS:
        if not named or (not is_explicit and named[0] != "test" and program == "npm"):
            return ()
        rest = arguments[arguments.index(named[0]) + 1 :]
        is_tool = named[0] != "build" and (named[0] in _TOOLS or named[0] in TASKERS)
        found = _runners((named[0], *rest)) if is_tool or "." in named[0] else _task(named[0], rest)
    elif program == "make" and "-n" in arguments:
        return ()
    elif program == "make" and not named:
        found = (Runner("build"),)
    else:
        found = tuple(runner for task in named for runner in _task(task, ()))
    if program in _JVM:
        found = _with_jvm_tests(found, named, arguments)
    picks = any(map(_PICKS_PACKAGE.match, arguments))
    return tuple(replace(runner, part=runner.part or picks) for runner in found)


def _with_jvm_tests(
    found: tuple[Runner, ...], tasks: list[str], arguments: Words
) -> tuple[Runner, ...]:
    """Maven and Gradle compile before they test, and test before they package."""
    skips = re.search(r"-DskipTests|test\.skip|-x test", " ".join(arguments))
    if not skips and not {"package", "install", "verify", "build", "check"}.isdisjoint(tasks):
        found = (Runner("tests"),)
    return tuple(replace(runner, implies=_COMPILED) for runner in found)


def _script(name: str, arguments: Words) -> tuple[Runner, ...]:
    """Believe only a plain name: `build_index.py` builds no program."""
    is_plain = all(w in _WHOLE_TASK or w in ("test", *KINDS) for w in re.split(r"[\W_]+", name))
    return _task(name, arguments) if is_plain or re.fullmatch(r"test_\w+\.py", name) else ()


def _task(name: str, arguments: Words) -> tuple[Runner, ...]:
    words = re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", name).lower().strip()
    if _CHORE.search(words) or "format" in words or "fmt" in words:
        return ()
    for kind, pattern in _TASK_KINDS:
        if pattern.search(words):
            is_narrowed = "e2e" in words or set(pattern.sub("", words).split()) - _WHOLE_TASK
            return (Runner(kind, part=bool(is_narrowed) or _picks_part(kind, arguments)),)
    return (Runner(None),) if _ANY_CHECK.search(words) else ()


def _picks_part(kind: Kind | None, arguments: Words) -> bool:
    """Tell whether arguments pick a part. After an unknown option, a word may be its value."""
    for before, word in pairwise(("--", *arguments)):
        if _SELECTS.match(word):
            return True
        if word.startswith("-") or _EVERYTHING.fullmatch(word):
            continue
        is_operand = not before.startswith("-") or _SWITCH.fullmatch(before)
        if kind == "tests" and (is_operand or is_test(word)):
            return True
        if is_operand and ("/" in word or _FILE.fullmatch(word)):
            return True
    return False
