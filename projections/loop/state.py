"""The state of a review loop. Every `at` is an `occurred_at`, and every `seq` names an entry."""

from collections.abc import Sequence
from typing import Final

import msgspec
from msgspec.structs import replace

from ledger.vocabulary.review import Finding, Telemetry
from loop_ledger.projections.loop.policy import DEFAULT_CAP
from loop_ledger.projections.model.findings import OPEN, Progress

NONE: Final = "none"
AWAITING_REVIEW: Final = "awaiting_review"
PAUSED: Final = "paused"
CHANGES_REQUESTED: Final = "changes_requested"
ADDRESSED: Final = "addressed"
ESCALATED: Final = "escalated"
TIMED_OUT: Final = "timed_out"
SANCTIONED: Final = "sanctioned"
STALE_LGTM: Final = "stale_lgtm"
APPROVED: Final = "approved"
MERGED: Final = "merged"
CLOSED: Final = "closed"
FINAL: Final = (MERGED, CLOSED)


class Step(msgspec.Struct, gc=False):
    """An input that was applied."""

    seq: int
    at: str
    sender: str
    kind: str  # Its event type without `review.`.
    message_id: str | None
    to: str | None
    round: int | None = None
    head: str | None = None  # The one that it names.
    state: str = NONE  # After it.


class HeldMessage(msgspec.Struct, gc=False):
    """A message file that was not accepted. Its id, kind, sender and `to` are only its claims."""

    seq: int
    at: str
    status: str
    file: str | None
    sha256: str | None
    message_id: str | None
    kind: str | None
    sender: str | None
    to: str | None


class Verdict(msgspec.Struct, gc=False):
    """Feedback or an LGTM, and what has followed it."""

    seq: int
    at: str
    message_id: str
    kind: str  # feedback or lgtm.
    round: int
    head: str | None
    approves: bool  # An LGTM that passed the quality gate.
    blocking_count: int | None
    escalation: str | None
    findings: Sequence[Finding]
    telemetry: Telemetry | None
    patch_id: str | None = None  # Of the whole change, as the reviewer saw it.
    imported: bool = False
    escalates: bool = False
    not_converging: bool = False
    addressed_id: str | None = None
    addressed_direction: str = ""
    followed: bool = False  # By a request.
    inherited: frozenset[str] = frozenset()  # The ids of the findings that stood before it.
    progress: Progress | None = None  # None if the record lacks its findings.


class Request(msgspec.Struct, gc=False):
    """A request with its defaults filled in. With its verdict, it is a round."""

    seq: int
    at: str
    message_id: str
    round: int
    max_rounds: int
    head: str | None = None
    max_turns: int = 0
    max_runtime_s: int = 0
    side_effects: Sequence[str] = ()
    direction: str = ""  # The human's, if it is sanctioned.
    lines_since_round_1: int | None = None
    limit: int = 0  # The last round allowed. Feedback in that round escalates.
    repeats: bool = False  # It has the round of an approval whose patch it leaves as it is.
    status: str = "live"  # Then answered, replaced or abandoned.
    started: bool = False
    paused: bool = False
    verdict: Verdict | None = None


class LoopFinding(msgspec.Struct, gc=False):
    """One finding, under the id that it has for life."""

    id: str
    reports: list[tuple[Step, Finding]]  # Each verdict that names it, and what that says.
    marks: frozenset[str] = frozenset()  # The commit, tree and patch of its last report.
    is_claimed_fixed: bool | None = None  # By the author since then. None: they have not replied.
    disposition: str = OPEN
    closed: Step | None = None  # The verdict that settled it. A dispute alone does not.

    @property
    def latest(self) -> Finding:
        return self.reports[-1][1]


class TrackedNit(msgspec.Struct, gc=False):
    seq: int  # Of the LGTM that captured it.
    at: str
    nit_id: str
    tier: str | None
    summary: str | None
    owner: str | None
    source: str | None
    tracking_ref: str | None
    expires_at: str | None
    status: str = "captured"  # Then adopted, tracked, and resolved, task or accepted_risk.
    updated_seq: int | None = None
    updated_at: str | None = None

    @property
    def is_open(self) -> bool:
        return self.status in ("captured", "adopted", "tracked")


class Sanction(msgspec.Struct, gc=False):
    """A human's signed direction that no request has used up."""

    direction: str
    restart: bool


class Budget(msgspec.Struct, gc=False):
    files: int | None = None
    minutes: int | None = None
    started_at: str | None = None


class Loop(msgspec.Struct, gc=False):
    stream: str
    project: str | None
    repo: str | None
    pr: int | None  # None for the held messages of a project that name no pull request.
    state: str = NONE
    since: str | None = None  # When the next action fell due.
    author: str | None = None
    reviewer: str | None = None
    conversation: str | None = None
    branch: str | None = None
    location: str | None = None  # Tells two repositories of one name apart.
    task_id: str | None = None
    head: str | None = None
    cap: int = DEFAULT_CAP
    rounds_used: int = 0
    unauthenticated: bool = False
    timeline: list[Step] = []
    held: list[HeldMessage] = []
    requests: list[Request] = []  # All of them, those before a restart too.
    live: list[Request] = []  # Those that await a verdict.
    last_verdict: Verdict | None = None
    findings: dict[str, LoopFinding] = {}
    nits: dict[str, TrackedNit] = {}
    sanction: Sanction | None = None
    stop: int | None = None  # An escalation or erasure that only a human's own key can lift.
    breaker: int | None = None  # The round at which a standing sanction ends.
    first_head: str | None = None  # Of round 1, with the size of its change.
    first_lines: int | None = None
    budget: Budget | None = None
    merges_pr: bool = False  # Whether a human has authorized the author to merge.
    approved_head: str | None = None  # Set only while approved, or once merged from there.
    ended: Step | None = None  # The merge, or the closing.
    merge_sha: str | None = None
    closed_by_human: bool = False
    moved_to: str | None = None  # A stream.

    @property
    def rounds(self) -> list[Request]:
        """Each request that took or still holds a round, with its `verdict` if it has one."""
        return [
            request
            for request in self.requests
            if request.verdict or request.status in ("live", "abandoned")
        ]

    @property
    def pending_findings(self) -> dict[str, LoopFinding]:
        """The findings that await the author or the next verdict, by the id that the author uses.

        That is the id which the reviewer last gave. Where an OACP packet has since given it to
        another finding, the older one is told apart by its round, as in `F-001@1`.
        """
        verdict = self.last_verdict
        if verdict is None or verdict.approves:
            return {}
        unsettled = [tracked for tracked in self.findings.values() if tracked.closed is None]
        newest_first = sorted(unsettled, key=lambda tracked: -tracked.reports[-1][0].seq)
        pending: dict[str, LoopFinding] = {}
        for tracked in newest_first:
            step, finding = tracked.reports[-1]
            pending[f"{finding.id}@{step.round}" if finding.id in pending else finding.id] = tracked
        return pending

    @property
    def open_findings(self) -> list[Finding]:
        """The pending findings, as they were last worded."""
        return [replace(each.latest, id=id) for id, each in self.pending_findings.items()]

    @property
    def halted(self) -> bool:
        return self.state in (ESCALATED, TIMED_OUT)

    @property
    def next_round(self) -> int:
        """The round of the live request, which a replacement keeps, or the first unused one."""
        return self.live[-1].round if self.live else self.rounds_used + 1

    def repeats_approved(self, patch_id: str | None) -> bool:
        """Whether a request with this patch only asks again for what was approved."""
        verdict = self.last_verdict
        if verdict is None or not verdict.approves or self.halted:
            return False
        is_due = all(request.repeats for request in self.live) and verdict.round == self.rounds_used
        return is_due and patch_id is not None and patch_id == verdict.patch_id

    def round_for(self, patch_id: str | None) -> int:
        """The round of the next request. A clean rebase of an approved change costs none."""
        if self.repeats_approved(patch_id):
            return self.rounds_used
        return self.rounds_used + 1 if self.live and self.live[-1].repeats else self.next_round

    @property
    def is_finished(self) -> bool:
        return self.state in FINAL and not any(nit.is_open for nit in self.nits.values())

    @property
    def owes_addressed(self) -> bool:
        verdict = self.last_verdict
        return verdict is not None and not verdict.approves and verdict.addressed_id is None

    def request_named(self, message_id: str | None) -> Request | None:
        for request in reversed(self.requests):
            if request.message_id == message_id:
                return request
        return None
