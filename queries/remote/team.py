"""Fetches the ledgers that a team file lists. It needs no ledger, key or repository."""

import os
import tempfile
from collections import Counter
from typing import Any

import msgspec

from ledger.errors import BrokenChainError, InputError, LedgerError, RefusedError, UnsupportedError
from ledger.evidence.policy import parse_age, read_policy
from ledger.text import counted, shorten
from loop_ledger.projections.audit import rulebook
from loop_ledger.projections.audit.period import Period
from loop_ledger.projections.audit.replay import EMPTY, FAIL, PASS, summarize
from loop_ledger.projections.loop.facts import LoopFact
from loop_ledger.projections.loop.policy import same_repo
from loop_ledger.projections.session.fold import TYPES as SESSION_TYPES
from loop_ledger.projections.team.adoptions import Trial
from loop_ledger.queries.audit.history import History
from loop_ledger.queries.audit.integrity import Checks
from loop_ledger.queries.audit.sources import withheld_error
from loop_ledger.queries.git.transport import Carrier, CommitFiles, find_remote
from loop_ledger.queries.remote.roster import Member, read_roster
from loop_ledger.queries.remote.view import UnreadableSource, ViewSource, cannot_try, read_view

_UNWITNESSED = "There are no witnesses (--policy), so a ref that was put back may pass."


class MemberLedger(msgspec.Struct, eq=False):
    """One ledger of a team. If its view could not be read, its history is empty and says why."""

    name: str
    history: History
    pushed_at: str | None = None
    withheld: Counter[str] = msgspec.field(default_factory=Counter)  # Entries, by type.
    is_untried: bool = False  # It withholds what the rules file that is tried would judge.

    @property
    def is_unwitnessed(self) -> bool:
        return self.pushed_at is not None and self.history.integrity.witnessed_at is None

    def limits(self) -> list[str]:
        """Returns what a reader of this view takes on trust."""
        return self.withheld_notes() + ([_UNWITNESSED] if self.is_unwitnessed else [])

    def withheld_notes(self) -> list[str]:
        if not self.withheld:
            return []
        entries = counted(self.withheld.total(), "entry", "entries")
        return [
            f"{self.name} withholds the data of {entries} ({_kinds(set(self.withheld))}). "
            "What the rules found there is that machine's signed word."
        ]

    def seen_text(self) -> str:
        return f"Saw {describe_seen(self.seen())}"

    def seen(self) -> dict[str, Any]:
        """Returns its item in the JSON list `ledgers`: up to where, and when, it was seen."""
        integrity = self.history.integrity
        return {
            "ledger": self.name,
            "ok": integrity.verified.error is None,
            "root_key": integrity.checks.root,
            "events": integrity.verified.size,
            "head": integrity.verified.head,
            "pushed_at": self.pushed_at,
            "witnessed_at": integrity.witnessed_at,
            "withheld": self.withheld.total(),
            "rulebook": rulebook.name_of(self.history.trust.adoptions),
            "error": integrity.summary()["error"],
        }


class Team:
    """The ledgers of a team. Streams and seqs repeat between them, and the seqs give no order."""

    def __init__(self, members: list[MemberLedger]) -> None:
        self.members = members

    @property
    def errors(self) -> list[tuple[str, LedgerError]]:
        return [(each.name, e) for each in self.members if (e := each.history.verified.error)]

    @property
    def exit_code(self) -> int:
        return max((error.exit_code for _, error in self.errors), default=0)

    def require_intact(self) -> "Team":
        for name, error in self.errors:
            if error.exit_code == self.exit_code:
                raise type(error)(about(name, error), code=error.code)
        return self

    def by_name(self) -> dict[str | None, History]:
        return {each.name: each.history for each in self.members}

    def close(self) -> None:
        """Does nothing: the views were fetched whole, and hold no connection."""

    def require_sessions(self, purpose: str) -> None:
        if names := [each.name for each in self.members if each.withheld.keys() & SESSION_TYPES]:
            raise withheld_error(purpose, ", ".join(names))

    def require_tried(self) -> None:
        for each in self.members:
            if each.is_untried and each.history.streams_in_scope():
                raise cannot_try(each.name, "Leave it out to judge by what was adopted")

    def passes(self, *, strict: bool = False) -> bool:
        return all(each.history.replay.passes(strict=strict) for each in self.members)

    def verdict(self, *, strict: bool = False) -> str:
        verdicts = {each.history.replay.verdict(strict=strict) for each in self.members}
        return next(word for word in (FAIL, PASS, EMPTY) if word in verdicts)

    def withheld_notes(self) -> list[str]:
        return [note for each in self.members for note in each.withheld_notes()]

    def limits(self) -> list[str]:
        notes = self.withheld_notes()
        if any(each.is_unwitnessed for each in self.members):
            notes.append(_UNWITNESSED)
        return notes

    def not_checked(self) -> list[str]:
        notes = self.limits()
        for each in self.members:
            notes += [f"{each.name}: {note}" for note in each.history.replay.not_checked]
        if merges := self._merges_beside_other_ledgers():
            what = "Merges that cannot be held against their PR's loops in another ledger"
            notes.append(f"{what}, as the order is not known: {merges:,}.")
        return notes

    def seen(self) -> list[dict[str, Any]]:
        return [each.seen() for each in self.members]

    def integrity(self, not_checked: list[str]) -> dict[str, object]:
        seen = self.seen()
        return {
            "ok": not self.errors,
            "events": sum(each["events"] for each in seen),
            "not_checked": not_checked,
            "error": next((each["error"] for each in seen if each["error"]), None),
        }

    def summary(self, *, strict: bool = False) -> dict[str, object]:
        """Returns what `replay --json` prints. Each item names its ledger."""
        lists: dict[str, list[object]] = {workflow.name: [] for workflow in rulebook.WORKFLOWS}
        lists["problems"] = []
        lists["remarks"] = []
        for each in self.members:
            own: dict[str, Any] = summarize(each.history.replay)
            for name, items in lists.items():
                items += ({**item, "ledger": each.name} for item in own[name])
        return {
            "ok": self.passes(strict=strict),
            "integrity": self.integrity(self.not_checked()),
            "ledgers": self.seen(),
            **lists,
        }

    def _merges_beside_other_ledgers(self) -> int:
        by_pr: dict[int, list[tuple[MemberLedger, LoopFact]]] = {}
        for each in self.members:
            streams = each.history.streams_in_scope()
            for fact in each.history.judgement.facts(LoopFact):
                if fact.pr is not None and fact.stream in streams:
                    by_pr.setdefault(fact.pr, []).append((each, fact))
        return sum(
            any(there is not here and same_repo(other.repo, loop.repo) for there, other in loops)
            for loops in by_pr.values()
            for here, loop in loops
            if loop.merge
        )


def describe_seen(seen: dict[str, Any]) -> str:
    text = f"the ledger of {seen['ledger']} up to entry {seen['events']:,}"
    text += f", pushed at {seen['pushed_at'][:19]}Z"
    if when := seen["witnessed_at"]:
        text += f", witnessed at {when[:19]}Z"
    return text + "."


def _kinds(types: set[str]) -> str:
    return shorten(", ".join(sorted({kind.partition(".")[0] + ".*" for kind in types})), 100)


def about(name: str, error: LedgerError) -> str:
    if error.message.endswith("."):
        return f"the ledger of {name}: {error.message}"
    return f"the ledger of {name}: {error.message}. Run `ledger push` on that machine."


def read_team(
    remote: str | None,
    team_file: str | None,
    checks: Checks,
    trial: Trial | None = None,
    *,
    since: int | str | None = None,
) -> Team:
    """Fetches and reads every listed ledger. One that is absent or broken is among `errors`."""
    if remote is None or team_file is None:
        raise InputError("--remote and --team go together: only the ledgers that FILE lists count.")
    if (checks.file, checks.root, checks.checkpoint) != (None, None, None):
        raise InputError(
            "with --remote, the team file names each root key and each push brings its checkpoint. "
            "Leave out the export, --root and --checkpoint."
        )
    if checks.every_signature:
        raise InputError("--every-signature needs the ledger itself, or its export. Leave it out.")
    if checks.max_age is not None:
        parse_age(checks.max_age)
        if checks.policy is None:
            raise InputError("--max-age goes by the time that witnesses give. Add --policy FILE.")
    if isinstance(checks.policy, str):
        checks = msgspec.structs.replace(checks, policy=read_policy(checks.policy))
    roster = read_roster(team_file)
    with tempfile.TemporaryDirectory(prefix="ledger-") as folder:
        carrier = Carrier(os.path.join(folder, "views.git"), find_remote(remote))
        present = list(carrier.tips([member.ref for member in roster]))
        commits = carrier.fetch(present, "--depth=1") if present else {}
        team = Team([_read(m, carrier, commits.get(m.ref), checks, trial, since) for m in roster])
    has_stream = any(each.history.streams_in_scope() for each in team.members)
    if checks.stream is not None and not (has_stream or team.errors):
        raise InputError(
            f"no ledger has a stream {checks.stream!r}. The table `streams` lists them."
        )
    return team


def _read(
    member: Member,
    carrier: Carrier,
    commit: str | None,
    checks: Checks,
    trial: Trial | None,
    since: int | str | None,
) -> MemberLedger:
    checks = msgspec.structs.replace(checks, root=member.root)
    try:
        if commit is None:
            raise BrokenChainError(
                f"{carrier.remote.label} has no {member.ref}. Run `ledger push` on that machine, "
                "or take its line out of the team file.",
                code="absent",
            )
        view = ViewSource(CommitFiles(carrier, commit), checks)
        history = read_view(view, trial, Period(since), carrier.remote.address)
    except (BrokenChainError, UnsupportedError, RefusedError) as error:
        return MemberLedger(member.name, History(UnreadableSource(error, checks)))
    pushed_at = view.manifest.signed_at
    return MemberLedger(member.name, history, pushed_at, view.withheld, view.is_untried)
