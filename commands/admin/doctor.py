"""`ledger doctor`: finds what would stop events from being recorded, and says how to mend it."""

import os
import shlex
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec

from ledger.chain import Chain
from ledger.errors import BrokenChainError, LedgerError, read_only
from ledger.evidence.anchors import HeadMemory
from ledger.files.location import (
    FOLDER_NAME,
    find_folder,
    folder_in_git,
    holds_ledger,
    keys_folder,
    project_of,
    require_folder,
)
from ledger.format.trust import Grant
from ledger.store.folder import reason_to_stay
from ledger.text import counted, printable
from loop_ledger.commands.admin.background_jobs import IMPORT_ERROR_FILE
from loop_ledger.commands.masking.settings import SETTINGS_FILE, read_settings
from loop_ledger.commands.record import background, client, launcher, wire
from loop_ledger.commands.record.hooks import installation
from loop_ledger.commands.record.hooks.diagnosis import check_hooks
from loop_ledger.commands.record.hooks.opt_in import project_root
from loop_ledger.commands.record.hooks.spool import waiting_elsewhere
from loop_ledger.commands.record.hosts import all_hosts
from loop_ledger.commands.record.hosts.host import Host
from loop_ledger.commands.sources.transcripts import project_transcripts, written_at
from loop_ledger.commands.terminal import console
from loop_ledger.projections.model.problems import VIOLATION
from loop_ledger.projections.team.rules import Rules
from loop_ledger.queries import unrecorded
from loop_ledger.queries.audit.integrity import Checks, verify
from loop_ledger.queries.audit.stream import read_trust
from loop_ledger.queries.git.checkout import Checkout
from loop_ledger.queries.sharing import lag_of, last_push
from loop_ledger.queries.team.default_branch import default_branch
from loop_ledger.queries.team.files import checked_rules
from loop_ledger.queries.team.project import RULES_FILE, rules_text

_WAIT = 2.0
_LOW_SPACE = 100 << 20
_EXIT_CODES = {"fault": 1, "broken": BrokenChainError.exit_code}

Status = Literal["ok", "note", "fault", "broken"]  # The last is a fault of integrity.
_Verdict = tuple[Status, str]


class Diagnosis(msgspec.Struct):
    check: str
    status: Status
    message: str  # For a fault: the cause, then how to mend it.

    @property
    def exit_code(self) -> int:
        return _EXIT_CODES.get(self.status, 0)


def examine() -> list[Diagnosis]:
    """Run every check that applies. Nothing is recorded, and nothing is mended."""
    checks: dict[str, Callable[[str], Iterator[_Verdict]]] = {
        "store": _store,
        "keys": _keys,
        "modes": _modes,
        "settings": _settings,
        "hooks": _hooks,
        "guard": _guard,
        "rules": _rules,
        "sessions": _sessions,
        "sharing": _sharing,
        "server": _server,
        "unrecorded": _unrecorded,
    }
    folder = find_folder()
    if folder is None:
        checks = {name: checks[name] for name in ("store", "hooks", "unrecorded")}
    elif client.is_foreign(folder):
        checks["store"] = _foreign_store
        del checks["keys"], checks["rules"], checks["sessions"], checks["sharing"]
    diagnoses: list[Diagnosis] = []
    for name, check in checks.items():
        told = {each.message for each in diagnoses}  # One broken store fails several checks.
        for status, message in _ending_in_any_error(check(folder or "")):
            if message not in told:
                diagnoses.append(Diagnosis(name, status, message))
    return diagnoses


def _ending_in_any_error(verdicts: Iterator[_Verdict]) -> Iterator[_Verdict]:
    try:
        yield from verdicts
    except (LedgerError, OSError) as error:
        status: Status = "broken" if isinstance(error, BrokenChainError) else "fault"
        yield status, console.describe_failure(error)[1]


def _store(folder: str) -> Iterator[_Verdict]:
    require_folder()
    verified = verify(Checks()).verified
    if verified.error:
        raise verified.error
    yield "ok", f"{folder} verifies: {counted(verified.size, 'entry', 'entries')}."
    yield from _place(folder)
    if (free := shutil.disk_usage(folder).free) < _LOW_SPACE:
        yield "fault", f"its disk has only {free >> 20} MiB left. Free some space."
    if _is_walled_off(folder):
        raise read_only(folder)
    with Chain(folder, wait=_WAIT) as chain, chain.store.writing():
        pass
    if HeadMemory(folder).recall() is None:
        risk = "the head cannot be remembered, so a rollback would not show"
        if _is_walled_off(keys_folder()):
            yield "note", f"in a sandbox {risk}. Run `ledger verify` outside it now and then."
        else:
            yield "fault", f"{risk}. Point LEDGER_KEYS at a folder that you can write to."


def _is_walled_off(folder: str) -> bool:
    """Say whether a sandbox or a read-only mount refuses a write that the folder's mode allows."""
    return bool(_mode_of(folder) & stat.S_IWUSR) and not os.access(folder, os.W_OK)


def _place(folder: str) -> Iterator[_Verdict]:
    """Find a ledger that lies in a working tree, and a `.ledger` that git's folder hides."""
    top = project_of(folder)
    if top is None:
        return
    plain = os.path.join(top, FOLDER_NAME)
    if folder != plain:
        if holds_ledger(plain) or os.path.exists(os.path.join(plain, SETTINGS_FILE)):
            yield "fault", f"{plain} is not used, since the ledger is {folder}. Move it aside."
        return
    places = (folder_in_git(str(above)) for above in (top, *Path(top).parents))
    in_git = next(filter(None, places), None)
    if in_git is None:
        return
    risk = "it lies in a working tree, where `git clean` erases it and a build may publish it"
    if in_git != folder_in_git(top):
        yield "note", f"{risk}. Move it out, and name it in LEDGER_DIR."
    elif reason := reason_to_stay(folder, in_git):
        yield "note", f"{risk}. It cannot move to {in_git}, because {reason}."
    else:
        yield "note", f"{risk}. The next write moves it to {in_git}."


def _foreign_store(folder: str) -> Iterator[_Verdict]:
    yield "note", f"{folder} is another user's. Run `ledger doctor` as that user to check it."


def _keys(folder: str) -> Iterator[_Verdict]:
    with Chain(folder, wait=_WAIT) as chain:
        keyring = chain.keyring
        trust = chain.reader.trust()
        held = [grant for grant in trust.active.values() if keyring.holds(grant)]
        faults = [fault for grant in held if (fault := _key_fault(chain, grant))]
        yield from (("fault", fault) for fault in faults)
        if held and not faults:
            yield "ok", f"{keyring.folder} holds {', '.join(grant.name for grant in held)}."
        if not any(grant.role == "runtime" for grant in held):
            fault = f"{keyring.folder} has no runtime key, which hooks and the gate sign with"
            mend = "run `ledger key new runtime` and have an owner grant the key that it prints"
            if any(grant.role == "owner" for grant in held):
                mend = "run `ledger key add runtime --role runtime`"
            yield "fault", f"{fault}. Point LEDGER_KEYS at one, or {mend}."
        for grant in held:
            is_plain = not faults and not keyring.is_locked(grant)
            if grant.role in ("owner", "human") and is_plain:
                risk = f"an agent running as you can sign as {grant.name}"
                yield "note", f"{risk}. `ledger key rotate {grant.name} --passphrase` stops that."


def _key_fault(chain: Chain, grant: Grant) -> str | None:
    try:
        path = chain.keyring.path_of(grant.name, grant.key)
        if not chain.keyring.is_locked(grant):
            chain.keyring.load(grant)
        elif os.stat(path).st_mode & 0o077:
            return f"other users have access to the key {path}. Run `chmod 600` on it."
    except (LedgerError, OSError) as error:
        return console.describe_failure(error)[1]
    return None


def _modes(folder: str) -> Iterator[_Verdict]:
    paths = [folder]
    if os.access(folder, os.R_OK):
        paths += [entry.path for entry in os.scandir(folder) if entry.name != wire.SOCKET_FILE]
    open_to_all = [path for path in paths if _mode_of(path) & stat.S_IWOTH]
    for path in open_to_all:
        yield "fault", f"any user can change {path}. Run `chmod o-w {shlex.quote(path)}`."
    if client.is_foreign(folder):
        return
    ignore = os.path.join(folder, ".gitignore")
    if not os.path.exists(ignore):
        yield "fault", f"git could commit the ledger. Run `echo '*' > {shlex.quote(ignore)}`."
    with Chain(folder, wait=_WAIT) as chain:
        keys = chain.keyring.folder
    if _mode_of(keys) & 0o077:
        yield "fault", f"others have access to {keys}. Run `chmod 700 {shlex.quote(keys)}`."
    elif not open_to_all:
        yield "ok", "strangers can neither change the ledger's files nor reach the keys."


def _mode_of(path: str) -> int:
    try:
        return os.stat(path).st_mode
    except FileNotFoundError:
        return 0


def _settings(folder: str) -> Iterator[_Verdict]:
    content = read_settings(folder).content
    if content == "unmasked":
        yield "note", "hooks record secrets too. Remove `content` from settings.toml to mask them."
    else:
        yield "ok", f"hooks record {'digests only' if content == 'digests' else 'masked content'}."


def _hooks(folder: str) -> Iterator[_Verdict]:
    root = project_root()
    verdicts: list[_Verdict] = [
        item for host in all_hosts() for item in check_hooks(host, root, folder)
    ]
    yield from verdicts or [("note", "none is installed. `ledger setup` adds them.")]


def _server(folder: str) -> Iterator[_Verdict]:
    reply = client.ask(folder, [b"status"], _WAIT)
    if (
        reply.exit_code == 0
        and not client.is_foreign(folder)
        and launcher.is_outdated(reply.output)
    ):
        yield "fault", "it is from an older install, so it is passed by. Run `ledger serve --stop`."
    elif reply.exit_code == 0:
        status = msgspec.json.decode(reply.output)
        names = f" It signs for you as {', '.join(status['names'])}." if status["names"] else ""
        yield "ok", f"it is running, as process {status['pid']}.{names}"
    elif reply.code == "no-answer":
        yield "fault", "it does not answer. End the `ledger serve` process, and start it again."
    elif reply.code == "sandboxed" and not client.is_foreign(folder):
        yield "note", "a sandbox keeps this command from it, so events are written directly."
    elif reply.code != "no-server" or client.is_foreign(folder):
        raise reply.error()
    elif client.has_socket(folder):
        yield "note", "it was killed, so events are written directly. `ledger serve` restarts it."
    else:
        yield "ok", "none is running, so events are written directly. `ledger serve` is quicker."


def _unrecorded(folder: str) -> Iterator[_Verdict]:
    waiting = len(unrecorded.waiting_for(folder)) if folder else 0
    if waiting:
        mend = "Fix any fault above, then run `ledger hook flush`."
        yield "fault", f"{counted(waiting, 'hook event')} could not be recorded yet. {mend}"
    elif folder:
        yield "ok", "no hook event is waiting for this ledger."
    for place, count in waiting_elsewhere(folder).items():
        events = f"{counted(count, 'event')} from {place}"
        mend = "Run `ledger init` and `ledger hook flush` there, or delete"
        yield "note", f"{events} found no ledger. {mend} {unrecorded.in_home(place)}/*.json."


def _guard(folder: str) -> Iterator[_Verdict]:
    root = project_root()
    guarded = " and ".join(host.title for host in all_hosts() if _has_guard(host, root))
    if client.is_foreign(folder):
        if guarded:
            yield "ok", f"it guards {guarded}, by the rules that the ledger's server holds."
        return
    rules = _adopted(folder)
    count = counted(_enforced(rules), "rule")
    if guarded and (lack := _lack_in(rules)):
        yield "note", lack
    elif guarded:
        yield "ok", f"it holds {guarded} to {count}, and to what replies claim."
    elif _enforced(rules):
        yield "note", f"none is installed. `ledger setup` enforces {count}."


def lack_of_rules(folder: str) -> str | None:
    """Say why the guard would deny nothing. None if it has rules, or the ledger is unreadable."""
    with suppress(LedgerError, OSError):
        return _lack_in(_adopted(folder))
    return None


def _adopted(folder: str) -> Rules:
    with Chain(folder, wait=_WAIT) as chain:
        return read_trust(chain).adoptions.latest


def _enforced(rules: Rules) -> int:
    return sum(rule.severity == VIOLATION and not rule.sql for rule in rules.rules)


def _lack_in(rules: Rules) -> str | None:
    if _enforced(rules):
        return None
    harm = "so the guard denies nothing, and only checks claims"
    if rules.rules:
        return f"no adopted rule on calls has the severity violation, {harm}."
    return f"no rules are adopted, {harm}. Have a person run `ledger setup`."


def _has_guard(host: Host, root: str) -> bool:
    for path in (host.settings_path(root), host.settings_path(None)):
        with suppress(LedgerError):  # The check of the hooks tells of that.
            if any(found.guards for found in installation.read_hooks(host, path)):
                return True
    return False


def _rules(folder: str) -> Iterator[_Verdict]:
    """Hold the adopted rules against the default branch's file, or else the working tree's."""
    branch = default_branch(Checkout())
    if branch and (text := branch.rules_text()) is not None:
        file = f"the {RULES_FILE} of {printable(branch.name)}"
    elif os.path.isfile(file := os.path.join(project_root(), RULES_FILE)):
        text = rules_text(file)
    else:
        return
    if checked_rules(text, file).rules.is_same_as(_adopted(folder)):
        yield "ok", f"{file} is adopted."
    else:
        yield "note", f"{file} is newer than, or differs from, what is adopted. Run `ledger setup`."


def _sharing(folder: str) -> Iterator[_Verdict]:
    if (last := last_push(folder)) is None:
        return
    with Chain(folder, wait=_WAIT) as chain:
        lag = lag_of(folder, chain.reader.stored.size())
    if lag is None:
        yield "ok", "the remote has every entry, and new ones are pushed in the background."
    else:
        yield "fault" if last.error else "note", lag[0].lower() + lag[1:]


def _sessions(folder: str) -> Iterator[_Verdict]:
    """Find sessions that left only a transcript. That is a fault if hooks should have seen them."""
    mend = "Run `ledger import --sessions`."
    if os.path.isfile(failure := background.path_in(folder, IMPORT_ERROR_FILE)):
        cause = printable(Path(failure).read_text(errors="replace"))
        yield "note", f"the last import in the background failed: {cause} {mend}"
    with Chain(folder, wait=_WAIT) as chain:
        sessions = {t.stream: t for t in project_transcripts(folder) if not t.agent_id}
        missed = [t for stream, t in sessions.items() if not chain.reader.stored.seqs_of(stream)]
    if sessions and not missed:
        yield "ok", f"the ledger knows of {counted(len(sessions), 'session')} with a transcript."
    root = project_root()
    older = len(missed)
    for host in all_hosts():
        since = installation.hooked_since(folder, host, root)
        if unseen := [t for t in missed if t.host == host.name and written_at(t.path) >= since]:
            older -= len(unseen)
            where = printable(f"{unseen[-1].session}, started in {unseen[-1].cwd}")
            fault = f"{host.title}'s hooks never recorded {counted(len(unseen), 'session')}"
            yield "fault", f"{fault} with a transcript, the last being {where}. {mend}"
    if older:
        count = counted(older, "session")
        yield "note", f"the transcripts of {count} without hooks were never recorded. {mend}"
