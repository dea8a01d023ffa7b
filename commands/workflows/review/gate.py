"""The merge gate: may exactly this commit of this pull request be merged?"""

from collections.abc import Iterator

from ledger.errors import InputError
from loop_ledger.commands.replaying import verify_and_replay
from loop_ledger.commands.terminal.console import explain
from loop_ledger.commands.verification import Checks
from loop_ledger.commands.workflows.review import arguments
from loop_ledger.commands.workflows.review.lookup import loop_of, same_repo
from loop_ledger.commands.workflows.review.status import Result
from loop_ledger.projections.audit.streams import StreamAudit
from loop_ledger.projections.loop.policy import identity_in, is_head
from loop_ledger.projections.loop.state import CLOSED, NONE, STALE_LGTM, Loop
from loop_ledger.queries.git.checkout import Checkout


def check(given: arguments.Check) -> Result:
    """Pass only if the chain verifies, another approved this commit, and no rule was broken."""
    if not is_head(head := given.head.strip().lower()):
        raise InputError("--head is a whole commit id, of 40 hex digits. Use `git rev-parse HEAD`.")
    repo = given.repo or Checkout().hosted_repo
    checks = Checks(file=given.file, root=given.root, checkpoint=given.checkpoint)
    integrity, replayed = verify_and_replay(checks)
    if integrity.verified.only_stream is not None and not integrity.verified.error:
        raise InputError(
            f"{given.file} holds only the stream {integrity.verified.only_stream}, which could "
            "hide another loop. Export the whole ledger: `ledger export` without --stream."
        )
    audits = [audit for audit in replayed.audits if _concerns(loop_of(audit), given.pr, repo)]
    approving = [
        loop
        for loop in map(loop_of, audits)
        if loop.approved_head == head and _is_only_about(loop, given.pr, repo)
    ]
    if integrity.verified.error:
        reasons = [explain(integrity.verified.error)]
    else:
        reasons = list(_objections(audits, head))
        if not reasons and not approving:
            reasons = [f"no review of PR {given.pr}{f' in {repo}' * bool(repo)} approves {head}"]
        if reasons and len({loop_of(audit).repo for audit in audits} - {None}) > 1 and not repo:
            reasons.append(f"several repositories have a PR {given.pr}; name one with --repo")
    unchecked = integrity.not_checked()
    if any(loop.last_verdict and loop.last_verdict.imported for loop in approving):
        unchecked.append("The approval is an OACP message, so it rests on the importer's word.")
    return {
        "ok": not reasons,
        "exit_code": integrity.exit_code or int(bool(reasons)),
        "pr": given.pr,
        "repo": repo,
        "head": head,
        "approved_by": None if reasons else approving[0].reviewer,
        "streams": [audit.stream for audit in audits],
        "reasons": reasons,
        "integrity": integrity.summary() | {"not_checked": unchecked},
    }


def _concerns(loop: Loop, pr: int, repo: str | None) -> bool:
    """By its name or by its data. The author picks both, and the project, so none may excuse it."""
    return _is_named_for(loop.stream, pr, repo) or (loop.pr == pr and same_repo(loop.repo, repo))


def _is_only_about(loop: Loop, pr: int, repo: str | None) -> bool:
    """A reviewer may have gone by either the name or the data, so both must agree."""
    is_unnamed = identity_in(loop.stream)[2] is None
    by_name = is_unnamed or _is_named_for(loop.stream, pr, repo)
    return by_name and loop.pr == pr and same_repo(loop.repo, repo)


def _is_named_for(stream: str, pr: int, repo: str | None) -> bool:
    _, named_repo, named_pr = identity_in(stream)
    return named_pr == pr and (str(named_repo).startswith("~") or same_repo(named_repo, repo))


def _objections(audits: list[StreamAudit], head: str) -> Iterator[str]:
    """Every loop of the pull request has a say, so that a second one cannot bury the first."""
    loops = [loop_of(audit) for audit in audits]
    authors, streams = {loop.author for loop in loops}, {loop.stream for loop in loops}
    for audit, loop in zip(audits, loops, strict=True):
        is_set_aside = loop.state == CLOSED and (loop.closed_by_human or loop.moved_to in streams)
        if loop.state != NONE and not is_set_aside:
            if loop.unauthenticated:
                yield f"{loop.stream} is unauthenticated: it holds messages that nobody signed"
            if loop.approved_head != head:
                yield f"{loop.stream} {_shortfall(loop, head)}"
            elif loop.reviewer in authors:
                yield f"{loop.stream} was approved by {loop.reviewer}, an author of this PR"
        for problem in audit.problems:
            if problem.fails:
                where = f"entry {problem.seq} of {loop.stream}"
                yield f"{where} breaks {problem.rule}: {problem.message}"


def _shortfall(loop: Loop, head: str) -> str:
    if loop.approved_head:
        return f"has an approval for {loop.approved_head}, not for {head}"
    if loop.state == STALE_LGTM and loop.last_verdict:
        approved = loop.last_verdict.head or "no named commit"
        return f"has a stale approval, for {approved}, and its head is {loop.head}"
    if loop.state == CLOSED and loop.moved_to is None:
        return "was closed by its author; a human sets it aside with `ledger review close`"
    return f"is {loop.state}, not approved"
