"""What the guard, where it is installed, has to enforce."""

from collections.abc import Iterator
from contextlib import suppress

from ledger.chain import Chain
from ledger.errors import LedgerError
from ledger.text import counted
from loop_ledger.commands.record import client
from loop_ledger.commands.record.hooks import installation
from loop_ledger.commands.record.hooks.diagnosis import Said
from loop_ledger.commands.record.hosts import all_hosts
from loop_ledger.commands.record.hosts.host import Host
from loop_ledger.projections.model.problems import VIOLATION
from loop_ledger.projections.team.rules import Rules
from loop_ledger.queries.audit.stream import read_trust

_WAIT = 2.0


def check_guard(folder: str) -> Iterator[Said]:
    root = installation.project_root()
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
        yield "note", f"none is installed. `ledger hook install HOST --guard` enforces {count}."


def lack_of_rules(folder: str) -> str | None:
    """Why the guard would deny nothing. None also if the ledger cannot be read."""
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
    mend = "Save what `ledger rules starter` prints, and have a human run `ledger rules adopt`."
    return f"no rules are adopted, {harm}. {mend}"


def _has_guard(host: Host, root: str) -> bool:
    for path in (host.settings_path(root), host.settings_path(None)):
        with suppress(LedgerError):  # The check of the hooks tells of that.
            if any(found.guards for found in installation.read_hooks(host, path)):
                return True
    return False
