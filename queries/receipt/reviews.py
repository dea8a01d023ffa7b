"""Asks the review loops of every ledger about a change, and joins their answers."""

from collections.abc import Iterable, Sequence
from typing import Final

import msgspec

from loop_ledger.projections.audit.judgement import Judgement
from loop_ledger.projections.audit.streams import StreamAudit
from loop_ledger.projections.cross.merge_gate import (
    LOOP_NOT_APPROVED,
    NO_APPROVAL,
    MemberAnswer,
    Objection,
    loops_elsewhere,
    team_objections,
)
from loop_ledger.projections.loop.facts import (
    LoopFact,
    LoopRecord,
    branch_list,
    head_list,
    pull_subject,
)
from loop_ledger.projections.loop.policy import same_repo
from loop_ledger.projections.loop.state import (
    ADDRESSED,
    CHANGES_REQUESTED,
    ESCALATED,
    SANCTIONED,
    TIMED_OUT,
)
from loop_ledger.projections.model import subjects
from loop_ledger.projections.model.decided import RunFact
from loop_ledger.projections.model.problems import Problem, Unjudged
from loop_ledger.queries.git.pulls import Naming, Recorded, head_behind_test_merge
from loop_ledger.queries.origins import Histories
from loop_ledger.queries.receipt.change import Change
from loop_ledger.queries.receipt.model import ReviewRow

# The reviewer's last word was no, or the loop was stopped, and no new review has been asked for.
_OBJECTING: Final = frozenset({CHANGES_REQUESTED, ADDRESSED, ESCALATED, TIMED_OUT, SANCTIONED})


class Pull(msgspec.Struct, frozen=True):
    pr: int
    repo: str | None


class PullReview:
    """What the loops of one pull request say of a head, in every ledger."""

    def __init__(self, histories: Histories, pull: Pull, change: Change) -> None:
        self.pr = pr = pull.pr
        self._change = change
        self._judgements: dict[str | None, Judgement] = {}
        briefs = {
            name: history.briefs_under([pull_subject(pr)]) for name, history in histories.items()
        }
        loops = [loop for own in briefs.values() for loop in _loops_in(own) if loop.pr == pr]
        loops.sort(key=lambda loop: loop.seq)
        recorded = [Recorded(loop.repo, loop.heads, loop.location) for loop in loops if loop.repo]
        self.repo = Naming(change.git, pull.repo).among(recorded)
        # A ledger with no loop of its own may still hold the work on the branch.
        asked = {subject for loop in loops for subject in loop.asks()}
        for name, history in histories.items():
            self._judgements[name] = history.judge(briefs[name] + history.briefs_under(asked))
        self.answers = {
            name: judgement.answer_as(name, pr, change.head, self.repo)
            for name, judgement in self._judgements.items()
        }
        self._members = list(self.answers.values())

    @property
    def loops(self) -> list[tuple[str | None, LoopFact]]:
        return [(name, loop) for name, each in self.answers.items() for loop in each.answer.loops]

    @property
    def branches(self) -> list[str]:
        return [branch for _, loop in self.loops for branch in loop.branches]

    @property
    def rests_on_import(self) -> bool:
        approvals = (each.answer.approval for each in self._members)
        return any(approval.is_imported_verdict for approval in approvals if approval)

    @property
    def approved_by(self) -> str | None:
        approvals = (each.answer.approval for each in self._members)
        return next((approval.reviewer for approval in approvals if approval), None)

    def objections(self, *, demands_approval: bool) -> list[Objection]:
        """Returns what holds the merge. Unless it is demanded, a missing approval does not."""
        found = team_objections(self._members, self._change.head)
        if not demands_approval:
            return [objection for objection in found if not self._only_waits(objection)]
        if not found and not any(each.answer.approval for each in self._members):
            return [each for each in self._members[0].answer.objections if each.rule == NO_APPROVAL]
        return found

    def _only_waits(self, objection: Objection) -> bool:
        states = {
            loop.standings[-1].state for _, loop in self.loops if loop.stream == objection.stream
        }
        return objection.rule == LOOP_NOT_APPROVED and states.isdisjoint(_OBJECTING)

    def hints(self) -> list[str]:
        """Says what the caller may have got wrong, where there is no approval."""
        git = self._change.git
        head = self._change.head
        loops = [loop for _, loop in self.loops]
        hints = []
        if not self.repo and len({loop.repo for loop in loops} - {None}) > 1:
            hints.append(f"several repositories have a PR {self.pr}; name one with --repo")
        heads = {standing.head for loop in loops for standing in loop.standings}
        is_unknown = head not in heads
        if git and is_unknown and (behind := head_behind_test_merge(git, head, self.pr, heads)):
            hints.append(
                f"this commit is a merge of {behind}, as CI checks out. Pass that as --head; "
                "in GitHub Actions it is ${{ github.event.pull_request.head.sha }}"
            )
        return hints

    def records(self, *, approving: bool = False) -> list[LoopRecord]:
        """Returns the steps of its loops, or only of those that approve the head."""
        records = []
        for name, each in self.answers.items():
            streams = each.answer.approving if approving else [x.stream for x in each.answer.loops]
            records += [r for r in self._judgements[name].facts(LoopRecord) if r.stream in streams]
        return records

    def raised(self) -> list[tuple[str | None, Problem]]:
        """Returns the problems and remarks of its loops, and those that count against them."""
        loops = [loop for _, loop in self.loops if loop.pr is not None]
        found = [
            (name, problem)
            for name, loop in self.loops
            for problem in self._judgements[name].raised_in(loop.stream)
        ]
        for name, judgement in self._judgements.items():
            found += [(name, each) for loop in loops for each in judgement.problems_around(loop)]
        return found

    def unjudged(self, name: str | None) -> list[Unjudged]:
        judgement = self._judgements[name]
        member: MemberAnswer = self.answers[name]
        own = judgement.unjudged_for(member.answer.loops)
        foreign = judgement.unjudged_around(loops_elsewhere(member, self._members))
        return own + [item for item in foreign if item not in own]

    def rows(self) -> list[ReviewRow]:
        rows = []
        for name, loop in self.loops:
            last = loop.standings[-1]
            row = ReviewRow(stream=loop.stream, workflow="loop", state=last.state, ledger=name)
            if last.approved_head == self._change.head:
                row.approved_by = last.reviewer
                row.round = loop.approved_round
            row.findings = loop.findings
            rows.append(row)
        return rows


def pulls_of(
    histories: Histories,
    change: Change,
    commits: Sequence[str],
    originals: Sequence[str],
    repo: str | None,
) -> list[Pull]:
    """Finds the pull requests whose loops name one of these commits, or are open on its branch.

    Of the commits that they were rewritten from, only an objection carries over.
    """
    by_commit = [head_list(sha) for sha in commits]
    by_original = [head_list(sha) for sha in originals]
    by_branch = [branch_list(branch) for branch in change.branches]
    here = Naming(change.git, repo).name
    pulls = []
    for history in histories.values():
        loops = _loops_in(history.briefs_under(by_commit))
        loops += [x for x in _loops_in(history.briefs_under(by_branch)) if same_repo(x.repo, here)]
        earlier = _loops_in(history.briefs_under(by_original))
        loops += [loop for loop in earlier if loop.standings[-1].state in _OBJECTING]
        pulls += [Pull(loop.pr, loop.repo) for loop in loops if loop.pr is not None]
    return list(dict.fromkeys(pulls))


def runs_of(
    histories: Histories, change: Change, commits: Sequence[str], content: str | None
) -> list[tuple[str | None, RunFact]]:
    """Finds the findings cycles and self-reviews of the change, each with its ledger's name."""

    def is_of_change(run: RunFact) -> bool:
        if content and any(each.covers(content) for each in run.judged):
            return True
        # Work that was not committed yet may have become any commit that follows its parent.
        return any(
            each.commit in commits or (each.branch in change.branches and each.head in parents)
            for each in run.judged
        )

    parents = [*commits, change.base] if change.base else commits
    names = [*map(subjects.of_commit, parents), subjects.of_content(content or "")]
    return [
        (name, fact)
        for name, history in histories.items()
        for brief in history.briefs_under(names)
        for fact in brief.facts
        if type(fact) is RunFact and is_of_change(fact)
    ]


def _loops_in(briefs: Iterable[StreamAudit]) -> list[LoopFact]:
    return [fact for brief in briefs for fact in brief.facts if type(fact) is LoopFact]
