"""The reviewer's budget of turns and seconds, and the task's of files and minutes."""

from collections.abc import Iterator
from datetime import datetime

from ledger.vocabulary.review import Addressed, Judgement, Requested
from loop_ledger.projections.loop.inputs import Input
from loop_ledger.projections.loop.policy import BUDGET_EXCEEDED, CLOSE_OUT_MINUTES
from loop_ledger.projections.loop.state import Loop, Request, Verdict
from loop_ledger.projections.model.problems import VIOLATION, WARNING, Problem, Rule

REVIEWER_OVER_BUDGET = Rule("loop.reviewer-over-budget", WARNING)
FILE_BUDGET_EXCEEDED = Rule("loop.file-budget-exceeded", VIOLATION)
TIME_BUDGET_EXCEEDED = Rule("loop.time-budget-exceeded", WARNING)


def judge_reviewer(item: Input[Judgement], request: Request, verdict: Verdict) -> Iterator[Problem]:
    if (used := verdict.telemetry) is None or verdict.escalation == BUDGET_EXCEEDED:
        return
    if (used.turns or 0) > request.max_turns:
        message = f"the review took {used.turns} turns, of {request.max_turns} allowed"
        yield REVIEWER_OVER_BUDGET.at(item.event, message)
    elif (used.wall_time_s or 0) > request.max_runtime_s:
        message = f"the review took {used.wall_time_s:g} s, of {request.max_runtime_s} allowed"
        yield REVIEWER_OVER_BUDGET.at(item.event, message)


def judge_files(loop: Loop, item: Input[Requested] | Input[Addressed]) -> Iterator[Problem]:
    bound, count = loop.budget.files if loop.budget else None, item.data.files_touched
    if bound is not None and count is not None and count > bound:
        message = f"the task touches {count} files, of {bound} allowed; a human must allow more"
        yield FILE_BUDGET_EXCEEDED.at(item.event, message)


def judge_time(loop: Loop, item: Input[Requested], request: Request) -> Iterator[Problem]:
    if (budget := loop.budget) is None or budget.minutes is None:
        return
    began = budget.started_at or (loop.requests[0].at if loop.requests else request.at)
    worked = datetime.fromisoformat(request.at) - datetime.fromisoformat(began)
    minutes = (worked.total_seconds() + request.max_runtime_s) / 60 + CLOSE_OUT_MINUTES
    if minutes > budget.minutes:
        message = f"with this round the task takes {minutes:.0f} minutes, of {budget.minutes}"
        yield TIME_BUDGET_EXCEEDED.at(item.event, message)
