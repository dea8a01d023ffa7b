"""Asks the merge gate of a whole history."""

from collections.abc import Sequence

import msgspec

from ledger.errors import InputError, explain
from loop_ledger.projections.audit.judgement import Judgement
from loop_ledger.projections.audit.replay import count_unjudged
from loop_ledger.projections.cross.check_runs import content_named
from loop_ledger.projections.cross.merge_gate import Answer, Objection
from loop_ledger.projections.cross.reviewed_base import (
    BASE_NOT_REVIEWED,
    Outcome,
    Target,
    judge_base,
    reviewed_base,
)
from loop_ledger.projections.loop.facts import LoopRecord
from loop_ledger.projections.loop.policy import is_head
from loop_ledger.projections.session.facts import SessionFact
from loop_ledger.queries.audit.checks import ask_checks
from loop_ledger.queries.audit.history import History
from loop_ledger.queries.git.checkout import Checkout
from loop_ledger.queries.git.pulls import (
    Naming,
    Pull,
    Recorded,
    branch_called,
    head_behind_test_merge,
)


class MergeCheck(msgspec.Struct, kw_only=True):
    pr: int
    repo: str | None
    head: str
    approved_by: str | None = None
    streams: list[str] = []
    rules: list[str] = []  # The id behind each objection.
    reasons: list[str] = []
    not_judged: list[str] = []

    @property
    def ok(self) -> bool:
        return not self.reasons

    def add(self, rule: str, outcome: Outcome) -> None:
        """Take in the outcome of something that the caller demanded."""
        if not outcome.is_met:
            self.approved_by = None
            self.reasons.insert(len(self.rules), outcome.message)
            self.rules.append(rule)
        elif outcome.message:
            self.not_judged.append(outcome.message)

    def summary(self, history: History) -> dict[str, object]:
        """What `review check --json` prints."""
        fields = msgspec.structs.asdict(self)
        integrity = history.integrity.summary(fields.pop("not_judged"))
        return {"ok": self.ok, **fields, "integrity": integrity}


def check_merge(
    history: History,
    pr: int,
    head: str,
    repo: str | None,
    git: Checkout | None = None,
    require: Sequence[str] = (),
    base: str | None = None,
    *,
    asks_checks: bool = True,
) -> MergeCheck:
    """Pass only if the chain verifies, another approved this commit, and no rule was broken.

    With `git`, the head may be any revision, and the repository is by default the checkout's.
    """
    naming = Naming(git, repo)
    head = git.whole_id(head) if git else head.strip().lower()
    if not is_head(head):
        raise InputError("the head must be a whole commit id. `git rev-parse` gives it.")
    verified = history.verified
    check = MergeCheck(pr=pr, repo=repo, head=head)
    if verified.only_stream is not None and not verified.error:
        raise InputError(
            f"{history.integrity.checks.file} holds only the stream {verified.only_stream}, which "
            "could hide another loop. Export the whole ledger: `ledger export` without --stream."
        )
    judgement = history.judgement
    numbered = (loop for loop in judgement.check_merge(pr, head, None).loops if loop.pr == pr)
    recorded = [Recorded(loop.repo, loop.heads, loop.location) for loop in numbered if loop.repo]
    check.repo = repo = naming.among(recorded)
    answer = judgement.check_merge(pr, head, repo)
    check.streams = [loop.stream for loop in answer.loops]
    check.not_judged = count_unjudged(judgement.unjudged_for(answer.loops))
    if verified.error:
        check.reasons = [explain(verified.error)]
    elif answer.approval is None:
        check.rules = [objection.rule.id for objection in answer.objections]
        check.reasons = [objection.message for objection in answer.objections]
        if not repo and len({loop.repo for loop in answer.loops} - {None}) > 1:
            check.reasons.append(f"several repositories have a PR {pr}; name one with --repo")
        heads = {standing.head for loop in answer.loops for standing in loop.standings}
        if git and head not in heads and (behind := head_behind_test_merge(git, head, pr, heads)):
            check.reasons.append(
                f"this commit is a merge of {behind}, as CI checks out. Pass that as --head; in "
                "GitHub Actions it is ${{ github.event.pull_request.head.sha }}"
            )
    else:
        check.approved_by = answer.approval.reviewer
        if answer.approval.is_imported_verdict:
            note = "The approval is an OACP message, so it rests on the importer's word."
            check.not_judged.append(note)
    if base is not None:
        target = target_of(base, check, git)
        if check.ok:
            approving = approving_records(judgement, answer)
            check.add(BASE_NOT_REVIEWED, judge_base(approving, head, target))
    if asks_checks and not verified.error:
        checks = ask_checks(
            history.by_name(),
            head,
            folder="." if git else None,
            base=fork_point_of(base, check, git, approving_records(judgement, answer)),
            content=content_on_record(judgement, check),
            require=require,
        )
        for objection in checks.objections:
            check.add(objection.rule.id, Outcome(False, objection.message))
        check.not_judged += checks.notes
    return check


def fork_point_of(
    base: str | None, check: MergeCheck, git: Checkout | None, approving: list[LoopRecord]
) -> str | None:
    """Return the commit that the change starts from: by the named base, or as it was reviewed."""
    if base is None:
        return next((reviewed_base(loop, check.head)[1] for loop in approving), None)
    if git is None or not git.is_usable:
        return None
    found = Pull(git, check.pr, check.repo).base(base.strip().removeprefix("refs/heads/"))
    return found and git.fork_point(found[1], check.head)


def content_on_record(judgement: Judgement, check: MergeCheck) -> str | None:
    sessions = judgement.facts(SessionFact)
    loops = (loop for loop in judgement.facts(LoopRecord) if loop.stream in check.streams)
    return next(filter(None, (content_named(loop, check.head, sessions) for loop in loops)), None)


def approving_records(judgement: Judgement, answer: Answer) -> list[LoopRecord]:
    return [loop for loop in judgement.facts(LoopRecord) if loop.stream in answer.approving]


def target_of(base: str, check: MergeCheck, git: Checkout | None) -> Target:
    """Describe the branch that the pull request goes into, as far as git here knows it."""
    if not base.strip():
        raise InputError("the base is empty. Name the branch that the pull request goes into.")
    remotes = git.remotes if git else []
    name = branch_called(base.strip(), remotes)
    found = None
    if git and git.is_usable:
        # A branch that is named in full is still best read from the remote.
        found = Pull(git, check.pr, check.repo).base(base.strip().removeprefix("refs/heads/"))

    def contains(commit: str) -> bool | None:
        if git is None or found is None or git.find(commit) is None:
            return None
        if git.fork_point(found[1], commit) == commit:
            return True
        return None if git.is_shallow else False

    return Target(name, lambda recorded: branch_called(recorded, remotes) == name, contains)


def summarize_objection(objection: Objection) -> dict[str, object]:
    return {
        "rule": objection.rule.id,
        "stream": objection.stream,
        "seq": objection.seq,
        "message": objection.message,
    }
