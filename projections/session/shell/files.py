"""Tells which files a command is known to write or read, for when git cannot be asked.

Paths are from the folder in which the line started, or absolute. They may be folders or globs.
"""

import posixpath
import re
from itertools import pairwise

import msgspec

from loop_ledger.projections.session.shell.command import (
    Command,
    Words,
    operands,
    program_of,
    resolve_path,
    word_set,
)

_UNKNOWN = "$"  # Stands for files that the command does not name.
_NOT_LITERAL = re.compile(r"[$`]|\{\}|^[<>]\(")
_IN_PLACE = re.compile(r"--in-place.*|-[nErszuplaw0]*i.*")
_PATCHED = re.compile(r"^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+)$", re.M)
_SCRIPT_WRITES = re.compile(r"""\.write_(?:text|bytes)\(|writeFile|, ?["'][wa]b?["'][,)]""")
_SCRIPT_OPTIONS = word_set("-e -f --expression --file --regexp")
_FIX_OPTIONS = word_set("--fix --write --apply --apply-unsafe --autocorrect --in-place")
_CHECK_OPTIONS = word_set("--check --check-only --diff --dry-run --version --help")
_FORMATTERS = word_set("black isort rustfmt pyupgrade")
_FIXERS = word_set(
    "ruff eslint prettier biome stylelint oxlint golangci-lint cargo rubocop autoflake"
)
_WITH_FLAG = {
    **dict.fromkeys(("gofmt", "goimports", "gofumpt", "prettier", "shfmt"), "-w"),
    **dict.fromkeys(("clang-format", "autopep8", "yapf"), "-i"),
}
_FORMAT_TASK = re.compile(
    r"(format|fmt|fix|(lint|format|prettier)[:_-](fix|write)|spotless:?[aA]pply)"
)
_TASK_RUNNERS = word_set(
    "ruff cargo go deno npm pnpm yarn bun make just task mvn mvnw gradle gradlew"
)
_GIT_REWRITES = word_set("apply am merge pull rebase cherry-pick revert")
_READERS = word_set(
    "cat head tail less more bat nl tac wc sort uniq cut od xxd hexdump strings base64 diff cmp "
    "source ."
)
_SEARCHERS = word_set("grep egrep fgrep rg ag sed awk")  # The first operand is no file.
_SEARCH_VALUES = _SCRIPT_OPTIONS | word_set(
    "-A -B -C -m -g -t --type-add --glob --type --iglob --include --max-count"
)
_READER_VALUES = {
    "head": "-n -c",
    "tail": "-n -c",
    "cut": "-d -f -c",
    "sort": "-k -t -o",
    "diff": "-x",
}
_COPY_VALUES = word_set("-m -e --include --filter")
_GLOB_OPTION = re.compile(r"(?:--include|--i?glob|-g)=?([^!=].*)")
_REMOVERS = word_set("rm unlink rmdir shred trash")


class Writes(msgspec.Struct, frozen=True):
    paths: tuple[str, ...] = ()  # Created, changed or removed.
    unknown: bool = False  # It may write others too, and does not say which.
    removed: tuple[str, ...] = ()  # Those of `paths` that it deletes or moves away.


def files_written(*commands: Command) -> Writes:
    paths: list[str] = []
    removed = []
    for command in commands:
        paths += command.outputs
        if written := _written(command):
            paths += [resolve_path(command.folder, path) for path in written]
            removed += [resolve_path(command.folder, path) for path in _removed(command)]
    if not paths:
        return Writes()
    return Writes(_literal(paths), any(map(_NOT_LITERAL.search, paths)), _literal(removed))


def files_read(*commands: Command) -> tuple[str, ...]:
    paths = []
    for command in commands:
        paths += [*command.inputs, *(resolve_path(command.folder, path) for path in _read(command))]
    return _literal(paths)


def _literal(paths: list[str]) -> tuple[str, ...]:
    named = (path or "." for path in paths if not _NOT_LITERAL.search(path))
    return tuple(dict.fromkeys(path for path in named if not path.startswith("/dev/")))


def _removed(command: Command) -> list[str]:
    words = command.arguments if command.program == "git" else command.words
    program = program_of(words)
    named = operands(words[1:])
    if program in _REMOVERS and "--cached" not in words:
        return named
    return named[:-1] if program == "mv" else []


def _written(command: Command) -> list[str]:
    paths = _named_targets(command)
    if paths is None:
        return [_UNKNOWN] if _rewrites_unnamed_files(command.program, command.arguments) else []
    if any(layer[0] == "xargs" for layer in command.layers[:-1]):
        paths.append(_UNKNOWN)
    return paths


def _named_targets(command: Command) -> list[str] | None:
    """Return None if the program is not one whose arguments say what it writes."""
    arguments = command.arguments
    match command.program:
        case program if program in _REMOVERS or program in ("tee", "touch"):
            return operands(arguments)
        case "truncate":
            return operands(arguments, word_set("-s"))
        case "mv":
            return [*_removed(command), *_destinations(arguments)]
        case "cp" | "ln" | "install" | "rsync":
            return _destinations(arguments)
        case "sed" | "perl" if any(map(_IN_PLACE.fullmatch, arguments)):
            return _files_searched(tuple(filter(None, arguments)))
        case "apply_patch":
            return _PATCHED.findall(command.fed or "\n".join(arguments)) or [_UNKNOWN]
        case "python" | "python3" | "node":
            script = command.fed or " ".join(arguments)
            return [_UNKNOWN] if _SCRIPT_WRITES.search(script) else []
        case "dd":
            return [word[3:] for word in arguments if word.startswith("of=")]
        case "curl" | "wget":
            options = ("-o", "--output") if command.program == "curl" else ("-O",)
            pairs = pairwise(arguments)
            return [path for option, path in pairs if option in options and path != "-"]
        case "git" if arguments:
            return _git_targets(command, arguments[0], arguments[1:])
    return None


def _git_targets(command: Command, action: str, arguments: Words) -> list[str]:
    named = operands(arguments, word_set("-s --source"))
    if action == "mv":
        return [*_removed(command), *_destinations(arguments)]
    if action == "restore" and ("--staged" not in arguments or "--worktree" in arguments):
        return named
    if action == "checkout" and "--" in arguments:
        return list(arguments[arguments.index("--") + 1 :])
    if action in ("checkout", "switch"):
        only_branches = {"-b", "-B", "-c", "-C"} & set(arguments) and len(named) == 1
        return [] if only_branches else [_UNKNOWN]
    if (
        (action in _GIT_REWRITES and not {"--check", "--stat"} & set(arguments))
        or (action == "reset" and "--hard" in arguments)
        or (action == "stash" and named[:1] not in (["list"], ["show"], ["drop"], ["clear"]))
        or (action == "clean" and not {"-n", "-nd", "--dry-run"} & set(arguments))
    ):
        return [_UNKNOWN]
    return _removed(command)


def _destinations(arguments: Words) -> list[str]:
    *sources, target = operands(arguments, _COPY_VALUES) or [_UNKNOWN]
    if "-t" in arguments:
        return [_UNKNOWN]
    if len(sources) > 1 or target.endswith("/") or target in (".", ".."):
        return [posixpath.join(target, posixpath.basename(source)) for source in sources]
    return [target]


def _rewrites_unnamed_files(program: str, arguments: Words) -> bool:
    if not _CHECK_OPTIONS.isdisjoint(arguments):
        return False
    if program in _FORMATTERS or program == "patch":
        return True
    if program in _TASK_RUNNERS and any(map(_FORMAT_TASK.fullmatch, operands(arguments)[:2])):
        return True
    if (program in _FIXERS or program in _TASK_RUNNERS) and not _FIX_OPTIONS.isdisjoint(arguments):
        return True
    return _WITH_FLAG.get(program) in arguments or (program == "find" and "-delete" in arguments)


def _files_searched(arguments: Words) -> list[str]:
    named = operands(arguments, _SEARCH_VALUES)
    return named[1:] if _SCRIPT_OPTIONS.isdisjoint(arguments) else named


def _globs_searched(arguments: Words) -> list[str]:
    """Return the names to which `grep --include` or `rg -g` narrows a search."""
    joined = (f"{a}={b}" if a in _SEARCH_VALUES else a for a, b in pairwise((*arguments, "")))
    return [found[1] for found in map(_GLOB_OPTION.fullmatch, joined) if found]


def _files_queried(arguments: Words) -> list[str]:
    """Return the files that jq or yq reads. A filter such as `.env` or `.api.key` is no file."""
    variables = {at + n for at, word in enumerate(arguments) if word[:5] == "--arg" for n in (1, 2)}
    rest = tuple(word for at, word in enumerate(arguments) if at not in variables)
    named = operands(rest, word_set("--indent -o"))
    return named[2:] if named[:1] in (["e"], ["eval"]) else named[1:]


def _read(command: Command) -> list[str]:
    program = command.program
    arguments = command.arguments
    if program in _READERS:
        return operands(arguments, word_set(_READER_VALUES.get(program, "")))
    if program in ("jq", "yq"):
        return _files_queried(arguments)
    if program in _SEARCHERS:
        named = _files_searched(arguments)
        globs = [] if program in ("sed", "awk") else _globs_searched(arguments)
        return [*named, *(f"{folder}/{glob}" for folder in named or ["."] for glob in globs)]
    if program in ("cp", "scp", "rsync"):
        return operands(arguments, _COPY_VALUES | word_set("-i" if program == "scp" else ""))[:-1]
    return []
