"""Where hosts keep their transcripts, and which of them belong to a project. It only reads."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from hashlib import sha256
from itertools import islice
from pathlib import Path

from ledger.errors import InputError
from ledger.files.encodings import utf8_blocks
from ledger.files.location import in_main_checkout, ledger_at, project_of
from loop_ledger.commands.sources.transcripts.claude_code import ClaudeCodeReader
from loop_ledger.commands.sources.transcripts.codex import CodexReader
from loop_ledger.commands.sources.transcripts.copilot import CopilotReader
from loop_ledger.commands.sources.transcripts.faults import Faults
from loop_ledger.commands.sources.transcripts.gemini import GeminiReader
from loop_ledger.commands.sources.transcripts.reading import Reader, Transcript
from loop_ledger.commands.sources.transcripts.records import (
    Record,
    object_in,
    records_in,
    unpacked,
)

_READERS: tuple[type[Reader], ...] = (ClaudeCodeReader, CodexReader, GeminiReader, CopilotReader)
READERS = {reader.HOST: reader for reader in _READERS}
_HOST_FOLDERS = (".claude", ".codex", ".gemini", ".copilot")
_STORES = ("projects", "sessions", "archived_sessions", "tmp", "session-state")
_MAX_DEPTH = 6
_FIRST_LINES = 200
_MAX_SUBFOLDERS = 20_000


def host_folders() -> list[Path]:
    def named(variable: str, default: Path) -> Path:
        return Path(os.path.expanduser(os.environ.get(variable) or default))

    home = Path.home()
    return [
        named("CLAUDE_CONFIG_DIR", home / ".claude"),
        named("CODEX_HOME", home / ".codex"),
        named("GEMINI_CLI_HOME", home) / ".gemini",
        named("COPILOT_HOME", home / ".copilot"),
    ]


def project_top(ledger_folder: str) -> str:
    """The folder that holds the ledger. For one kept elsewhere, the checkout that we are in."""
    here = Path(in_main_checkout(os.getcwd()))
    top = project_of(os.path.realpath(ledger_folder))
    if top and here.is_relative_to(top):
        return top
    return str(next((p for p in (here, *here.parents) if (p / ".git").exists()), here))


def project_transcripts(ledger_folder: str, faults: Faults | None = None) -> list[Transcript]:
    """Those of sessions that started in the project, a subfolder or a worktree, on any host."""
    top = project_top(ledger_folder)
    tops = [top, *_worktrees(top)]
    stores = [folder / store for folder in host_folders() for store in _STORES]
    found = _identify(_files_in(stores), faults or Faults())
    _place_by_hash(found, tops)
    ours = {cwd for cwd in {t.cwd for t in found} if cwd and _belongs(cwd, tops)}
    sessions = {(t.host, t.session) for t in found if t.cwd in ours}
    return [t for t in found if (t.host, t.session) in sessions]


def transcripts_at(path: Path, faults: Faults) -> list[Transcript]:
    """One file, or those in a host's folder, in a part of one, or in a copy of a home folder."""
    if not path.is_dir():
        own_subagents = _files_in([path.with_suffix("") / "subagents"])
        return _identify([path, *own_subagents], faults)
    folders = [path / name for name in _HOST_FOLDERS]
    is_checkout = (path / ".git").exists()  # Its other files are no transcripts of its own.
    if not is_checkout:
        folders.append(path)
    found = _identify(_files_in(folder / store for folder in folders for store in _STORES), faults)
    return found if found or is_checkout else _identify(_files_in([path]), faults)


def _files_in(folders: Iterable[Path]) -> Iterator[Path]:
    for top in dict.fromkeys(folders):
        for folder, inner, names in os.walk(top):
            is_deep = len(Path(folder).parts) - len(top.parts) >= _MAX_DEPTH
            inner[:] = [] if is_deep else [name for name in inner if _is_searched(name)]
            for name in names:
                is_chat = name.endswith(".json") and (
                    name.startswith("session-") or "chats" in folder
                )
                if is_chat or name.endswith((".jsonl", ".jsonl.zst")):
                    yield Path(folder, name)


def _is_searched(folder: str) -> bool:
    return folder in _HOST_FOLDERS or not (folder.startswith(".") or folder == "node_modules")


def _identify(paths: Iterable[Path], faults: Faults) -> list[Transcript]:
    """Oldest first, so that a fork's copied history is already recorded under its own session."""
    found = []
    for path in paths:
        try:
            if path.suffix == ".zst":
                faults.add("compressed", path)
            elif path.is_file() and (transcript := _recognize(path)):
                age = (transcript.started or "", transcript.is_fork, path.stat().st_mtime, path)
                found.append((age, transcript))
            elif path.name.startswith(("rollout-", "session-")) and path.stat().st_size:
                faults.add("foreign", path)
        except (OSError, InputError) as error:
            faults.add("unreadable", path, detail=getattr(error, "strerror", None) or error)
    found.sort(key=lambda aged: aged[0])
    return [transcript for _, transcript in found]


def _recognize(path: Path) -> Transcript | None:
    candidates = [Transcript(host, path) for host in READERS]
    for record in _first_records(path):
        for transcript in candidates:
            if READERS[transcript.host].recognize(record, transcript):
                if transcript.project_hash:
                    transcript.cwd = _named_by_gemini(transcript)
                if transcript.cwd or transcript.project_hash:
                    return transcript
                candidates = [transcript]
                break
    return candidates[0] if len(candidates) == 1 else None


def _first_records(path: Path) -> Iterator[Record]:
    if path.suffix != ".json":
        yield from (r for _, r in islice(records_in(path), _FIRST_LINES) if isinstance(r, dict))
        return
    with path.open("rb") as file:  # A chat in one object may be large. Its plain fields come first.
        start = next(utf8_blocks(file)).decode(errors="replace")
    fields = re.findall(r'"(sessionId|projectHash|startTime|kind)"\s*:\s*"([^"\\]*)"', start)
    yield dict(reversed(fields))


def _named_by_gemini(transcript: Transcript) -> str | None:
    project = next((p.parent for p in transcript.path.parents if p.name == "chats"), None)
    if project is None:
        return None
    with suppress(OSError, ValueError):
        return (project / ".project_root").read_text("utf-8").strip()
    with suppress(OSError, ValueError):
        listed = unpacked((project.parent.parent / "projects.json").read_text("utf-8-sig"))
        for folder, name in object_in(
            listed if isinstance(listed, dict) else {}, "projects"
        ).items():
            if name == project.name or _hash_of(folder) == transcript.project_hash:
                return folder
    return None


def _place_by_hash(transcripts: list[Transcript], tops: list[str]) -> None:
    """Older versions of Gemini keep only a digest of the folder's path."""
    if unplaced := [t for t in transcripts if t.project_hash and not t.cwd]:
        folders = {
            _hash_of(f): f for top in tops for f in islice(_subfolders(top), _MAX_SUBFOLDERS)
        }
        for transcript in unplaced:
            transcript.cwd = folders.get(transcript.project_hash or "")


def _subfolders(top: str) -> Iterator[str]:
    for folder, inner, _ in os.walk(top):
        inner[:] = filter(_is_searched, inner)
        yield folder


def _hash_of(folder: str) -> str:
    return sha256(folder.encode(errors="replace")).hexdigest()


def _worktrees(top: str) -> Iterator[str]:
    """Also those that were deleted, until git prunes them."""
    for link in Path(top, ".git", "worktrees").glob("*/gitdir"):
        with suppress(OSError):
            yield os.path.realpath(link.parent / os.fsdecode(link.read_bytes().strip()) / "..")


def _belongs(cwd: str, tops: list[str]) -> bool:
    """As for a hook, a subfolder with a ledger of its own is another project."""
    if not os.path.isabs(cwd) or not cwd.isprintable():
        return False
    start = in_main_checkout(os.path.realpath(cwd))
    for folder in map(str, (Path(start), *Path(start).parents)):
        if folder in tops:
            return True
        if ledger_at(folder):
            return False
    return False
