"""A review loop lives in the stream `loop/<project>/<owner>/<repo>/<pr>`.

The first `review.requested` fixes the author (its signer) and the reviewer (`to`). Where OACP has a
name for a field, it is used here.
"""

from typing import Annotated, Final, Literal

import msgspec

from ledger.vocabulary.base import HUMANS, Amount, Payload, Text

# A runtime's key is within an agent's reach, so it may neither ask for a review nor give one.
_PARTIES: Final = HUMANS | {"agent", "importer"}
_IMPORTER: Final = frozenset({"importer"})

Count = Annotated[int, msgspec.Meta(ge=0, le=10**15)]
NitStatus = Literal["adopted", "tracked", "resolved", "task", "accepted_risk"]


class _Part(msgspec.Struct, omit_defaults=True, gc=False):
    pass


class Telemetry(_Part):
    """What a step of a review used."""

    model: str | None = None
    turns: Count | None = None
    input_tokens: Count | None = None
    output_tokens: Count | None = None
    wall_time_s: Amount | None = None
    est_cost_usd: Amount | None = None


class Finding(_Part):
    """One thing that the reviewer of a loop wants changed."""

    id: str
    severity: str  # `P0` to `P3`.
    blocking: bool
    status: str
    recommendation: str  # In one line or a few: what is wrong, or what to do.
    file: str | None = None
    line: Count | None = None
    area: str | None = None
    repro: str | None = None
    expected: str | None = None
    evidence: str | None = None
    title: str | None = None  # By default, the first line of `recommendation`.
    body: str | None = None  # The reviewer's whole explanation.


class CommandRun(_Part):
    """A command that the reviewer ran."""

    command: str
    result: str


class Packet(_Part):
    """What a findings file said of itself, or in `fault` why it could not be read in full."""

    sha256: str | None = None
    fault: str | None = None
    round: Count | None = None
    reviewed_head: str | None = None
    verdict: str | None = None
    blocking_count: Count | None = None
    non_blocking_count: Count | None = None


class Nit(_Part):
    """Something to do after the merge. Replay judges whether it is complete."""

    nit_id: str | None = None
    tier: str | None = None
    summary: str | None = None
    owner: str | None = None
    next_action: str | None = None
    source: str | None = None
    tracking_ref: str | None = None
    expires_at_utc: str | None = None


class Continuation(_Part):
    """How a loop stood in the project that a replacement took it from."""

    stream: str
    rounds_used: Count
    cap: Count
    live_round: Count | None = None


class Fingerprint(msgspec.Struct):
    """What a review records of its commit. Old records, and imported ones, have only the id."""

    sha: str
    tree: str | None = None
    content: str | None = None
    base_commit: str | None = None  # Where the branch left its base,
    patch_id: str | None = None  # and the whole change from there.


class Message(Payload, kw_only=True):
    """The fields of every message between author and reviewer."""

    ROLES = _PARTIES

    to: Text | list[Text] | None = None
    message_id: Text | None = None  # By default `seq-<seq>`.
    parent_message_id: str | None = None  # Without it, the message answers whatever is open.
    conversation_id: str | None = None
    malformed: str | None = None  # What an importer found wrong with the original.
    collides_with: str | None = None  # A file of another loop with the same message id.


class AboutCommit(Message, kw_only=True):
    """The fields that name a commit in ways that outlast an amend, a rebase or a squash."""

    tree: str | None = None  # Git's id of the commit's tree.
    content: str | None = None  # A digest of the commit's files.
    base_commit: str | None = None  # Where the branch left its base.
    patch_id: str | None = None  # `git patch-id --verbatim` of the change since `base_commit`.


class Requested(AboutCommit, kw_only=True):
    """The author asks for a review, or replaces a request."""

    TYPE = "review.requested"
    MISTAKEN_FOR = ("review_request", "review.request")

    to: Text | list[Text]  # The reviewer.
    pr: Count
    branch: str
    diff_summary: str
    project: str | None = None
    repo: str | None = None
    round: Count | None = None
    max_rounds: Count | None = None
    declared_head: str | None = None  # The commit to review.
    max_turns_reviewer: Count | None = None
    max_runtime_s_reviewer: Count | None = None
    side_effects: list[str] | None = None  # What the reviewer may do besides reviewing.
    artifact_class: str | None = None
    supersedes_message_id: str | None = None  # The request that this one replaces.
    supersede_reason: str | None = None
    human_direction: str | None = None  # It counts only in an import.
    review_round: Count | None = None  # An older name for `round`.
    requested_head: str | None = None  # An older name for `declared_head`.
    push_reason: str | None = None
    base: str | None = None  # The branch that it merges into.
    changed_lines: Count | None = None
    lines_since_round_1: Count | None = None
    task_id: str | None = None
    changed_paths: list[str] | None = None
    files_touched: Count | None = None
    expected_files_touched: Count | None = None
    estimated_minutes: Count | None = None
    work_started_at: str | None = None
    continues: Continuation | None = None  # It counts only in an import.
    location: str | None = None  # Tells two repositories of one name apart.
    head_repo: str | None = None  # The fork that holds the branch, or `-` for an unnamed one.


class Judgement(AboutCommit, kw_only=True):
    """The fields of both feedback and an LGTM."""

    round: Count | None = None
    validated_head: str | None = None  # The commit that was reviewed.
    findings: list[Finding] | None = None
    lasting_ids: bool = False  # Whether each finding has the id that it has in the whole loop.
    commands_run: list[CommandRun] | None = None
    findings_packet: str | None = None
    packet: Packet | None = None
    nits: list[Nit] = []
    performed_side_effects: list[str] = []
    withheld_side_effects: list[str] = []
    telemetry: Telemetry | None = None


class Feedback(Judgement, kw_only=True):
    """The reviewer asks for changes."""

    TYPE = "review.feedback"
    MISTAKEN_FOR = ("review_feedback",)

    round: Count
    blocking_count: Count | None
    escalation: str | None = None


class Lgtm(Judgement, kw_only=True):
    """The reviewer approves `validated_head`."""

    TYPE = "review.lgtm"
    MISTAKEN_FOR = ("review_lgtm", "review.approved")

    quality_gate_result: Literal["pass", "fail"]
    merge_ready: bool
    # Where the branch was, if it had moved on. The LGTM is then stale.
    live_head: str | None = None


class Addressed(AboutCommit, kw_only=True):
    """The author has dealt with that round's feedback."""

    TYPE = "review.addressed"
    MISTAKEN_FOR = ("review_addressed",)

    commit_sha: Text
    changes_summary: str
    round: Count
    touched_files: list[str] = []
    addressed_finding_ids: list[str] = []
    human_direction: str | None = None
    files_touched: Count | None = None
    telemetry: Telemetry | None = None


class Question(Message, kw_only=True):
    """The author disputes a finding, or the reviewer answers."""

    TYPE = "review.question"

    body: str
    finding_id: str | None = None


class Note(Message, kw_only=True):
    """Any other message about the pull request. It changes nothing."""

    TYPE = "review.note"

    body: str
    subject: str | None = None
    kind: str | None = None


class Paused(Message, kw_only=True):
    """The author is about to replace the head."""

    TYPE = "review.paused"

    reason: str


class Escalated(Message, kw_only=True):
    """The loop waits for a human."""

    TYPE = "review.escalated"

    reason: str


class TimedOut(Message, kw_only=True):
    """No verdict came."""

    TYPE = "review.timeout"

    reason: str


class Merging(Payload):
    """The gate has passed, and GitHub is about to be asked for the merge."""

    TYPE = "review.merging"
    ROLES = HUMANS | {"agent", "runtime"}
    head: Text


class Merged(Message, kw_only=True):
    """The commit `head` was merged, as the commit `merge_sha`."""

    TYPE = "review.merged"
    ROLES = _PARTIES | {"runtime"}

    head: str | None = None
    merge_sha: str | None = None
    # What showed that `merge_sha` holds exactly the change: `commit` (it is `head`, or git's merge
    # of it), `tree` (the same files), `patch` (the same patch id) or `host`.
    matched_by: str | None = None


class Closed(Payload):
    """The loop ends without a merge.

    A human may repeat the author's close, so that the merge gate sets the loop aside.
    """

    TYPE = "review.closed"
    ROLES = HUMANS | {"agent"}

    resolution: Text
    reason: str | None = None


class Started(Payload):
    """The review of the live request has begun."""

    TYPE = "review.started"


class HeadSeen(Payload):
    """The remote has the branch at this commit. Anyone but the reviewer may say so."""

    TYPE = "review.head"

    head: Text


class NitUpdated(Payload):
    """A nit has a new status."""

    TYPE = "review.nit"

    nit_id: Text
    status: NitStatus
    tracking_ref: str | None = None
    note: str | None = None


class Sanctioned(Payload):
    """A human lifts a stop, reopens a closed loop, or replaces a party."""

    TYPE = "review.sanctioned"
    ROLES = HUMANS

    # It allows one more round. With the words `continue until LGTM` (or `merged`) and `breaker at
    # round N`, it allows each round before N.
    human_direction: Text
    restart: bool = False  # The loop begins again at round 1.
    author: Text | None = None  # The new author.
    reviewer: Text | None = None  # The new reviewer.


class Authorized(Payload):
    """A human lets the author merge, or gives a new budget."""

    TYPE = "review.authorized"
    ROLES = HUMANS

    merges_pr: bool = False
    expected_files_touched: Count | None = None
    estimated_minutes: Count | None = None


class Held(Payload):
    """A message file that was not processed. Its fields are only labels: nobody signed them."""

    TYPE = "review.held"
    ROLES = _IMPORTER

    status: Text
    reason: str | None = None
    message_id: str | None = None
    kind: str | None = None
    to: str | None = None


class CopiesDiffer(Payload):
    """The sender's and the recipient's copies of a message file differ."""

    TYPE = "review.mismatch"
    ROLES = _IMPORTER

    outbox_sha256: Text


class Refiled(Payload):
    """An imported entry came before its request, and is now recorded in that request's stream."""

    TYPE = "review.refiled"
    ROLES = _IMPORTER

    seq: Count
    stream: Text


class Moved(Payload):
    """A replacement took this loop to another project."""

    TYPE = "review.moved"
    ROLES = _IMPORTER

    stream: Text
