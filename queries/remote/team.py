"""Fetches the ledgers that a team file lists. It needs no ledger, key or repository."""

import gc
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec

from ledger.errors import InputError, LedgerError
from ledger.evidence.cosignatures import parse_age
from ledger.evidence.policy import read_policy
from ledger.text import counted, shorten
from loop_ledger.projections.audit import rulebook
from loop_ledger.projections.audit.replay import summarize
from loop_ledger.projections.audit.streams import audited_with
from loop_ledger.projections.loop.facts import LoopFact
from loop_ledger.projections.loop.policy import same_repo
from loop_ledger.projections.session.fold import TYPES as SESSION_TYPES
from loop_ledger.projections.team.adoptions import Trial
from loop_ledger.queries.audit.integrity import Checks
from loop_ledger.queries.git.transport import Carrier, find_remote
from loop_ledger.queries.remote.member import MemberHistory
from loop_ledger.queries.remote.roster import read_roster


class Team:
    """Streams and seqs repeat between its ledgers, and the seqs of two give no order."""

    def __init__(self, members: list[MemberHistory]) -> None:
        self.members = members

    @property
    def errors(self) -> list[tuple[str, LedgerError]]:
        return [(each.member.name, e) for each in self.members if (e := each.verified.error)]

    @property
    def exit_code(self) -> int:
        return max((error.exit_code for _, error in self.errors), default=0)

    def require_intact(self) -> None:
        for name, error in self.errors:
            if error.exit_code == self.exit_code:
                raise type(error)(about(name, error), code=error.code)

    def require_sessions(self, purpose: str) -> None:
        if names := [m.member.name for m in self.members if m.withheld_types & SESSION_TYPES]:
            raise InputError(
                f"{purpose} needs data that the ledger of {', '.join(names)} withholds. Run it on "
                "that machine, or push from there with --with-sessions.",
                code="withheld",
            )

    def passes(self, *, strict: bool = False) -> bool:
        return all(each.replay.passes(strict=strict) for each in self.members)

    def withheld_notes(self) -> list[str]:
        return [
            f"{each.member.name} withholds the data of {counted(each.withheld, 'entry', 'entries')}"
            f" ({_kinds(each.withheld_types)}). "
            "What the rules found there is that machine's signed word."
            for each in self.members
            if each.withheld
        ]

    def limits(self) -> list[str]:
        notes = self.withheld_notes()
        if any(each.manifest and not each.integrity.witnessed_at for each in self.members):
            notes.append("There are no witnesses (--policy), so a ref that was put back may pass.")
        return notes

    def not_checked(self) -> list[str]:
        notes = [f"{m.member.name}: {note}" for m in self.members for note in m.not_checked()]
        if merges := self._merges_beside_other_ledgers():
            what = "Merges that cannot be held against their PR's loops in another ledger"
            notes.append(f"{what}, as the order is not known: {merges:,}.")
        return self.limits() + notes

    def seen(self) -> list[dict[str, Any]]:
        """The list `ledgers` of the JSON output: up to where, and when, each was seen."""
        return [
            {
                "ledger": each.member.name,
                "ok": (error := each.verified.error) is None,
                "root_key": each.member.root,
                "events": each.verified.size,
                "head": each.verified.head,
                "pushed_at": each.manifest and each.manifest.signed_at,
                "witnessed_at": each.integrity.witnessed_at,
                "withheld": each.withheld,
                "rulebook": rulebook.name_of(each.replay.judgement.adoptions),
                "error": error and {"code": error.code, "seq": error.seq, "message": error.message},
            }
            for each in self.members
        ]

    def integrity(self, not_checked: list[str]) -> dict[str, object]:
        seen = self.seen()
        return {
            "ok": not self.errors,
            "events": sum(each["events"] for each in seen),
            "not_checked": not_checked,
            "error": next((each["error"] for each in seen if each["error"]), None),
        }

    def summary(self, *, strict: bool = False) -> dict[str, object]:
        """What `replay --json` prints. Each item names its ledger."""
        lists: dict[str, list[object]] = {workflow.name: [] for workflow in rulebook.WORKFLOWS}
        lists["problems"] = []
        for each in self.members:
            own: dict[str, Any] = summarize(each.replay)
            for name, items in lists.items():
                found = (*own[name], *each.listed_in_briefs(name))
                items += ({**item, "ledger": each.member.name} for item in found)
        return {
            "ok": self.passes(strict=strict),
            "integrity": self.integrity(self.not_checked()),
            "ledgers": self.seen(),
            **lists,
        }

    def _merges_beside_other_ledgers(self) -> int:
        by_pr: dict[int, list[tuple[MemberHistory, LoopFact]]] = {}
        for each in self.members:
            for fact in (fact for audit in each.replay.audits for fact in audit.facts):
                if type(fact) is LoopFact and fact.pr is not None:
                    by_pr.setdefault(fact.pr, []).append((each, fact))
        return sum(
            any(there is not here and same_repo(other.repo, loop.repo) for there, other in loops)
            for loops in by_pr.values()
            for here, loop in loops
            if loop.merge
        )


def _kinds(types: set[str]) -> str:
    return shorten(", ".join(sorted({kind.partition(".")[0] + ".*" for kind in types})), 100)


def about(name: str, error: LedgerError) -> str:
    if error.message.endswith("."):
        return f"the ledger of {name}: {error.message}"
    return f"the ledger of {name}: {error.message}. Run `ledger push` on that machine."


@contextmanager
def open_team(
    remote: str | None, team_file: str | None, checks: Checks, trial: Trial | None = None
) -> Iterator[Team]:
    """An absent or broken ledger is a result here, in `errors`. An unreachable remote raises."""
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
        gc.disable()  # This makes millions of objects and no cycles.
        try:
            team = Team(
                [MemberHistory(m, carrier, commits.get(m.ref), checks, trial) for m in roster]
            )
        finally:
            gc.enable()
        if checks.stream is not None and not team.errors:
            _require_stream(team, checks.stream)
        yield team


def _require_stream(team: Team, stream: str) -> None:
    if not any(a.stream == audited_with(stream) for m in team.members for a in m.replay.audits):
        raise InputError(f"no ledger has a stream {stream!r}. The table `streams` lists them.")
