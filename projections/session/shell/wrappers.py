"""Programs that only run another command."""

import re
from typing import NamedTuple

from loop_ledger.projections.session.shell.command import Words, names, program_of, within

SHELLS = names("bash sh zsh dash ksh")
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
    "gtimeout": _Wrapper("-s -k --signal --kill-after", skipped=1),
    "sudo": _Wrapper("-u -g -h -p -C -U --user --group", "-D --chdir"),
    "doas": _Wrapper("-u"),
    "xargs": _Wrapper("-n -I -P -L -d -s -a -E --max-args --max-procs --delimiter"),
    "nice": _Wrapper("-n"),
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
_GIT = _Wrapper("-c --git-dir --work-tree --namespace --config-env", "-C")


class Unwrapped(NamedTuple):
    layers: tuple[Words, ...]
    assignments: Words
    folder: str


def unwrap(words: Words, folder: str) -> Unwrapped:
    layers: list[Words] = []
    assignments: list[str] = []
    while words and len(layers) < _MAX_LAYERS:
        start = next((at for at, w in enumerate(words) if not ASSIGNMENT.match(w)), len(words))
        assignments.extend(words[:start])
        if not words[start:]:
            break
        if words[start] != "time":  # A keyword, and no program.
            layers.append(words[start:])
        words, folder = _inner(words[start:], folder)
    return Unwrapped(tuple(layers) or ((),), tuple(assignments), folder)


def script_of(words: Words) -> str | None:
    """The text that `bash -c` or `eval` is given to run."""
    program = program_of(words)
    if program == "eval":
        return " ".join(words[1:])
    if program in SHELLS:
        rest, _ = _after_options(words[1:], _Wrapper("-o -O -eo -euo --rcfile"), "")
        options = words[1 : len(words) - len(rest)]
        if rest and any(re.fullmatch(r"-[a-z]*c[a-z]*", option) for option in options):
            return rest[0]
    return None


def _inner(words: Words, folder: str) -> tuple[Words, str]:
    program, arguments = program_of(words), words[1:]
    if program == "git" and arguments and arguments[0].startswith("-"):
        rest, folder = _after_options(arguments, _GIT, folder)
        return ("git", *rest) if rest else (), folder
    if program == "command" and arguments[:1] in (("-v",), ("-V",)):
        return (), folder
    if program in _FIRST_WORDS:
        for length in (2, 1, 0):
            if wrapper := _WRAPPERS.get(" ".join((program, *arguments[:length]))):
                return _after_options(arguments[length:], wrapper, folder)
    if program in SHELLS and script_of(words) is None and not {"-n", "-s"} & set(arguments[:1]):
        rest, _ = _after_options(arguments, _Wrapper("-o -O -eo -euo --rcfile"), folder)
        return () if rest and rest[0].startswith("<(") else rest, folder
    if program == "find":
        return _found_command(arguments), folder
    if _PYTHON.fullmatch(program):
        rest, _ = _after_options(arguments, _Wrapper("-W -X"), folder)
        if "-m" in arguments[: len(arguments) - len(rest)]:
            return rest, folder
    return (), folder


def _after_options(arguments: Words, wrapper: _Wrapper, folder: str) -> tuple[Words, str]:
    valued, moves = wrapper.valued.split(), wrapper.moves.split()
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
            folder = within(folder, value)
    return arguments[at + wrapper.skipped :], folder


def _found_command(arguments: Words) -> Words:
    for at, word in enumerate(arguments):
        if word in ("-exec", "-execdir"):
            rest = arguments[at + 1 :]
            return rest[: next((n for n, w in enumerate(rest) if w in (";", "+")), len(rest))]
    return ()
