"""Which files a call changed. Git sees all that changed meanwhile, another agent's work too."""

import posixpath

from loop_ledger.projections.session.shell import files_written, read_line
from loop_ledger.projections.session.shell.command import Command, names
from loop_ledger.projections.session.state import Call

_ONLY_LOOK = names(
    "cat head tail less nl wc sort uniq cut tr grep egrep rg ls find tree stat file du pwd cd echo "
    "printf sleep true which date diff jq sed awk env ps wait test ledger gh"
)
_GIT_LEAVES_FILES = names(
    "status diff log show branch rev-parse remote blame grep ls-files add push fetch config tag"
)


def changed_by(call: Call, top: str | None) -> tuple[str, ...]:
    """By git, if it was asked. If not, by what the tool or command is known to write."""
    if call.git is not None and call.git.changed is not None:
        return _own_share(call, call.git.changed)
    if call.outcome in ("failed", "denied") or not (named := _named(call)):
        return ()
    cwd = call.where.cwd or top or ""
    return tuple(dict.fromkeys(from_top(path, cwd, top) for path in named))


def from_top(path: str, cwd: str, top: str | None) -> str:
    if path.startswith("~"):
        return path
    path, cwd, top = (text.replace("\\", "/") for text in (path, cwd, top or ""))
    is_absolute = path.startswith("/") or path[1:3] == ":/"
    whole = posixpath.normpath(path if is_absolute else posixpath.join(cwd, path))
    if top[1:3] == ":/" and whole.startswith(f"/{top[0].lower()}/"):  # As Windows' bash spells it.
        whole = top[:2] + whole[2:]
    return whole.removeprefix(top.rstrip("/") + "/") if top else whole


def _named(call: Call) -> tuple[str, ...]:
    if call.kind == "edit":
        return call.paths if call.outcome == "ok" else ()
    if call.command and not call.is_cut:
        return files_written(*read_line(call.command).commands).paths
    return ()


def _own_share(call: Call, changed: list[str]) -> tuple[str, ...]:
    if not changed or call.outcome == "denied":
        return ()
    if call.kind == "edit" and call.paths:
        own = {posixpath.basename(path) for path in call.paths}
        return tuple(path for path in changed if posixpath.basename(path) in own)
    if call.kind == "other" and not is_plugin(call.tool):
        return ()  # A subagent's own calls tell what it changed.
    return () if _is_a_look(call) else tuple(changed)


def may_commit(call: Call) -> bool:
    """If not, a commit that appeared meanwhile is a person's, or another agent's."""
    return call.kind != "edit" and not _is_a_look(call)


def _is_a_look(call: Call) -> bool:
    if call.kind != "shell" or not call.command or call.is_cut:
        return False
    line = read_line(call.command)
    return not line.unread and all(map(_only_looks, line.commands))


def is_plugin(tool: str | None) -> bool:
    """Whether a tool is from an MCP server, so that nothing is known of what it does."""
    return tool is not None and (tool.startswith("mcp") or "__" in tool or "-" in tool)


def _only_looks(command: Command) -> bool:
    writes = files_written(command)
    if writes.paths or writes.unknown or {"-exec", "checkout"} & set(command.arguments):
        return False
    if command.program == "git":
        return not command.arguments or command.arguments[0] in _GIT_LEAVES_FILES
    return command.program in _ONLY_LOOK
