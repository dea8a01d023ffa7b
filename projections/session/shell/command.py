"""Defines a simple command, and takes off the wrappers around it, such as `sudo` and `uv run`."""

import posixpath
import re
from itertools import takewhile
from typing import Literal, NamedTuple

import msgspec

Words = tuple[str, ...]

# "shown": the line exits 0 only if the command ran and passed. "hidden": a pipe, `|| true`, `;`,
# `if` or the like stands between. "background": the line does not wait for it.
Status = Literal["shown", "hidden", "background"]


class UnreadableError(Exception):
    """A line's commands cannot be told. The message says why."""


class Command(msgspec.Struct, frozen=True):
    """One simple command. Words are unquoted; `$X`, `~` and globs stay as they were written."""

    layers: tuple[Words, ...]  # As written, then with each wrapper taken off in turn.
    assignments: Words = ()  # `CI=1`, before the program or given to `env`.
    folder: str = ""  # From where the line started, or absolute. Has a `$` if it is not known.
    status: Status = "shown"
    joined_by: str = ""  # What follows it: `&&`, `||`, `|`, `;`, `&`, or nothing.
    outputs: Words = ()  # Targets of `>` and `>>`, from where the line started.
    inputs: Words = ()
    fed: str | None = None  # The text of its heredoc or here-string.
    piped_into: tuple["Command", ...] = ()  # The later stages of its pipeline, nearest first.
    is_unseen: bool = False  # What it prints goes to a variable, or to /dev/null.

    @property
    def words(self) -> Words:
        return self.layers[-1]

    @property
    def program(self) -> str:
        return program_of(self.layers[-1])

    @property
    def arguments(self) -> Words:
        return self.layers[-1][1:]


class Line(msgspec.Struct, frozen=True):
    commands: tuple[Command, ...] = ()  # In the order in which they start.
    unread: str | None = None  # Why it may run more than `commands`.


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


def program_of(words: Words) -> str:
    return words[0].rpartition("/")[2] if words else ""


def resolve_path(folder: str, path: str) -> str:
    """Join a path to the folder that it is relative to. The starting folder itself is ""."""
    if not path.startswith(("~", "$", "`")):
        path = posixpath.join(folder, path)
    path = posixpath.normpath(path)
    return "" if path == "." else path


_LEAVES_OUT = word_set("--exclude --exclude-dir --exclude-from --ignore --ignore-dir")


def operands(arguments: Words, valued: frozenset[str] = frozenset()) -> list[str]:
    """Return the arguments that are neither options, nor values of `valued` or of `--exclude`."""
    found: list[str] = []
    rest = iter(arguments)
    for word in rest:
        if word == "--":
            found.extend(rest)
        elif word in valued or word in _LEAVES_OUT:
            next(rest, None)
        elif not word.startswith("-"):
            found.append(word)
    return found


SHELLS = word_set("bash sh zsh dash ash ksh mksh fish csh tcsh")
ASSIGNMENT = re.compile(r"[A-Za-z_]\w*\+?=")
_PYTHON = re.compile(r"(python|pypy)[\d.]*(\.exe)?|py")
_MAX_LAYERS = 12


class _Wrapper(NamedTuple):
    valued: str = ""  # Its options that take a value.
    moves: str = ""  # Those whose value is the folder to run in.
    skipped: int = 0  # Operands before the command, such as a duration or a container.


_UV = _Wrapper(
    "--with --with-editable --with-requirements --python -p --extra --group --only-group --package "
    "--project --env-file --from --index --index-url --no-group -w",
    "--directory",
)
_NPX = _Wrapper("-p --package -w --workspace --filter -F")
_CONDA = _Wrapper("-n --name -p --prefix -e --environment", "--cwd")
_CONTAINER = _Wrapper(
    "-e --env -u --user -w --workdir -v --volume -p --name --network --env-file --entrypoint "
    "--platform --mount",
    skipped=1,
)
_WRAPPERS = {
    "env": _Wrapper("-u --unset", "-C --chdir"),
    "time": _Wrapper("-f -o --format --output"),
    "timeout": _Wrapper("-s -k --signal --kill-after", skipped=1),
    "sudo": _Wrapper("-u -g -h -p -C -U --user --group", "-D --chdir"),
    "doas": _Wrapper("-u"),
    "xargs": _Wrapper("-n -I -P -L -d -s -a -E --max-args --max-procs --delimiter"),
    "nice": _Wrapper("-n"),
    "ionice": _Wrapper("-c -n"),
    "watch": _Wrapper("-n --interval"),
    "caffeinate": _Wrapper("-t -w"),
    "arch": _Wrapper("-arch -e -d"),
    "xcrun": _Wrapper("--sdk -sdk --toolchain"),
    "sandbox-exec": _Wrapper("-f -n -p -D"),
    **dict.fromkeys(("taskset", "chrt", "repeat", "direnv exec"), _Wrapper(skipped=1)),
    **dict.fromkeys(
        ("noglob", "nocorrect", "chronic", "unbuffer", "busybox", "op run"), _Wrapper()
    ),
    "stdbuf": _Wrapper("-i -o -e"),
    "flock": _Wrapper("-w -E", skipped=1),
    "xvfb-run": _Wrapper("-s -n --server-args"),
    "exec": _Wrapper("-a"),
    "dotenv": _Wrapper("-e -f"),
    **dict.fromkeys(("rtk", "rtk test", "rtk err", "rtk proxy"), _Wrapper()),
    "coverage run": _Wrapper("--source --rcfile --include --omit --data-file"),
    "git submodule foreach": _Wrapper(),
    "ledger run": _Wrapper("--as --stream --name --skill"),
    **dict.fromkeys(("command", "builtin", "nohup", "setsid", "cross-env", "corepack"), _Wrapper()),
    **dict.fromkeys(("uv run", "uvx", "uv tool run"), _UV),
    **dict.fromkeys(("npx", "pnpx", "bunx", "bun x", "npm exec", "pnpm exec", "pnpm dlx"), _NPX),
    **dict.fromkeys(("yarn exec", "yarn dlx", "bundle exec", "mise exec"), _Wrapper()),
    **dict.fromkeys(("poetry run", "pipenv run", "pdm run", "hatch run", "rye run"), _Wrapper()),
    **dict.fromkeys(("pipx run", "pixi run", "conda run", "mamba run", "micromamba run"), _CONDA),
    **dict.fromkeys(("docker exec", "docker compose exec", "docker-compose exec"), _CONTAINER),
    **dict.fromkeys(("docker run", "docker compose run", "docker-compose run"), _CONTAINER),
}
_FIRST_WORDS = frozenset(name.split()[0] for name in _WRAPPERS)
# Homebrew installs GNU's tools with a `g` before their names.
_GNU = word_set("awk cat cp env find grep head ln mv nice rm sed stdbuf tail tee timeout xargs")
_GIT = _Wrapper("-c --git-dir --work-tree --namespace --config-env", "-C")
_SHELL = _Wrapper("-o -O -eo -euo --rcfile")


def unwrap(words: Words, folder: str) -> Command:
    """Make a command of its words: split off the assignments, and take off each wrapper."""
    layers: list[Words] = []
    assignments: list[str] = []
    while words and len(layers) < _MAX_LAYERS:
        assigned = list(takewhile(ASSIGNMENT.match, words))
        assignments += assigned
        words = words[len(assigned) :]
        if not words:
            break
        if words[0] != "time":  # A keyword, and no program.
            layers.append(words)
        words, folder = _wrapped_command(words, folder)
    return Command(tuple(layers) or ((),), tuple(assignments), folder)


def script_of(words: Words) -> str | None:
    """Return the text that `bash -c` or `eval` is given to run."""
    program = program_of(words)
    if program == "eval":
        return " ".join(words[1:])
    if program in SHELLS:
        rest, _ = _after_options(words[1:], _SHELL, "")
        options = words[1 : len(words) - len(rest)]
        if rest and any(re.fullmatch(r"-[a-z]*c[a-z]*", option) for option in options):
            return rest[0]
    return None


def _wrapped_command(words: Words, folder: str) -> tuple[Words, str]:
    """Return the command that `words` runs in its turn, if any, and the folder that it runs in."""
    program = program_of(words)
    arguments = words[1:]
    if program == "git" and arguments and arguments[0].startswith("-"):
        rest, folder = _after_options(arguments, _GIT, folder)
        return (("git", *rest) if rest else ()), folder
    if program.startswith("g") and program[1:] in _GNU:
        return (program[1:], *arguments), folder
    if program == "command" and arguments[:1] in (("-v",), ("-V",)):
        return (), folder
    if program in _FIRST_WORDS:
        for length in (2, 1, 0):
            if wrapper := _WRAPPERS.get(" ".join((program, *arguments[:length]))):
                return _after_options(arguments[length:], wrapper, folder)
    if program in SHELLS and script_of(words) is None and not {"-n", "-s"} & set(arguments[:1]):
        rest, _ = _after_options(arguments, _SHELL, folder)
        is_substituted = rest and rest[0].startswith("<(")
        return (() if is_substituted else rest), folder
    if program == "find":
        return _exec_of_find(arguments), folder
    if _PYTHON.fullmatch(program):
        rest, _ = _after_options(arguments, _Wrapper("-W -X"), folder)
        if "-m" in arguments[: len(arguments) - len(rest)]:
            return rest, folder
    return (), folder


def _after_options(arguments: Words, wrapper: _Wrapper, folder: str) -> tuple[Words, str]:
    valued = wrapper.valued.split()
    moves = wrapper.moves.split()
    at = 0
    while at < len(arguments) and arguments[at].startswith("-"):
        option, equals, value = arguments[at].partition("=")
        at += 1
        if option == "--":
            break
        if not equals and option in valued + moves and at < len(arguments):
            value = arguments[at]
            at += 1
        if option in moves:
            folder = resolve_path(folder, value)
    return arguments[at + wrapper.skipped :], folder


def _exec_of_find(arguments: Words) -> Words:
    for at, word in enumerate(arguments):
        if word in ("-exec", "-execdir"):
            return tuple(takewhile(lambda word: word not in (";", "+"), arguments[at + 1 :]))
    return ()
