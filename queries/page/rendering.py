"""Chooses what the page holds, keeping each of its parts within a share of 5 MB."""

from collections import Counter
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any, Final, TypeVar

import msgspec
from markupsafe import Markup

from loop_ledger.projections.audit.replay import Account
from loop_ledger.projections.audit.streams import audited_with
from loop_ledger.projections.model.problems import Problem
from loop_ledger.projections.session.state import Session
from loop_ledger.queries.commits.listing import Row
from loop_ledger.queries.page import steps, templates
from loop_ledger.queries.page.audits import Audit
from loop_ledger.queries.page.changes import ShownChange, changes_of, commits_of
from loop_ledger.queries.page.charts import Stack, week_stacks
from loop_ledger.queries.page.incidents import (
    Incident,
    in_turns,
    incidents_of,
    rank_of,
    standing_of,
    worst_first,
)

_PAGE_BYTES: Final = 4_600_000  # The rest is for the frame, and for links between the parts.
_MOST_INCIDENTS: Final = 500
_MOST_CARDS: Final = 200
_MOST_ROWS: Final = 200
# Each session's steps get at least this much room, and more if something was raised in it.
_STEP_BYTES: Final = 16_000
_TROUBLED_STEP_BYTES: Final = 80_000
_SESSION_BYTES: Final = 2500  # Roughly, without its steps.

_Item = TypeVar("_Item")


class Workflow(msgspec.Struct, frozen=True):
    name: str
    title: str
    noun: str
    most_bytes: int
    is_open: Callable[[dict[str, Any]], bool] = lambda _: False  # Of a summary.


_WORKFLOWS: Final = (
    Workflow(
        name="loops",
        title="Review loops",
        noun="loop",
        most_bytes=700_000,
        is_open=lambda loop: bool(loop.get("owed_by")),
    ),
    Workflow(
        name="runs",
        title="Findings cycles",
        noun="run",
        most_bytes=700_000,
        is_open=lambda run: run.get("status") is None,
    ),
    Workflow(
        name="gates",
        title="Self-reviews",
        noun="self-review",
        most_bytes=300_000,
        is_open=lambda gate: gate.get("outcome") == "open",
    ),
    Workflow("sessions", "Sessions", "session", most_bytes=_PAGE_BYTES),  # All that is left.
)


class Section(msgspec.Struct):
    id: str
    title: str
    noun: str
    total: int
    shown: list[Markup]
    trend: list[Stack] = []

    @property
    def left_out(self) -> int:
        return self.total - len(self.shown)


class Card(msgspec.Struct, eq=False):
    """A loop, run, self-review or session, with what was raised in it."""

    audit: Audit
    account: Account
    problems: list[Problem]  # The worst first.
    is_open: bool
    incidents: dict[int, str] = {}  # The anchor of each problem's row, by the problem's `id()`.

    @property
    def anchor(self) -> str:
        return self.audit.anchor(self.account.workflow, self.account.stream)

    def row_of(self, problem: Problem) -> str | None:
        return self.incidents.get(id(problem))

    @property
    def steps(self) -> int:
        overview = self.account.overview
        return overview.tool_calls + 2 * overview.prompts if overview else 0


def render_page(audits: list[Audit], verdict: str) -> str:
    """Renders the audit of one ledger, or of a team's ledgers together."""
    return _Page(audits).render(verdict)


class _Page:
    def __init__(self, audits: list[Audit]) -> None:
        self._audits = audits
        self._room = _PAGE_BYTES
        self._rows: dict[int, str] = {}  # As `Card.incidents`.
        self._cards: dict[tuple[Audit, str], Card] = {}  # Those that are shown, by stream.

    def render(self, verdict: str) -> str:
        # Rows and cards link to each other, so the rows are chosen first and rendered last.
        problems = self._incidents(_standing, 1_100_000)
        remarks = self._incidents(lambda audit: audit.result.remarks, 400_000)
        waived = self._incidents(_waived, 150_000)
        listing = commits_of(self._audits)
        changes = changes_of(self._audits, listing.rows)
        receipts = self._fit(changes, templates.macros("changes").card, len(changes), 500_000)
        commits = self._commits(listing.rows, list(receipts))
        workflows = [self._workflow(workflow) for workflow in _WORKFLOWS]
        sections = [
            self._attention(problems, list(receipts)),
            Section("changes", "Changes", "change", len(changes), list(receipts.values())),
            Section("remarks", "Remarks", "remark", len(remarks), self._rows_of(remarks)),
            Section("waived", "Waived", "waived incident", len(waived), self._rows_of(waived)),
            *workflows,
            commits,
        ]
        raised = [p for audit in self._audits for p in audit.result.problems + audit.result.remarks]
        rules = Counter((rank_of(p), standing_of(p), p.rule) for p in raised)
        return templates.render(
            verdict=verdict,
            audits=self._audits,
            sections=[section for section in sections if section.total or section.id == "problems"],
            counts=Counter(map(standing_of, raised)),
            rules=sorted(rules.items()),
            commits=listing,
            held=sum(change.is_open and change.is_held for change in changes),
        )

    def _fit(
        self, items: Iterable[_Item], render: Callable[[_Item], Markup], most: int, most_bytes: int
    ) -> dict[_Item, Markup]:
        """Renders the first items, and keeps those for which there is room."""
        floor = max(self._room - most_bytes, 0)
        shown = {}
        for item in islice(items, most):
            markup = render(item)
            if (size := len(markup.encode())) <= self._room - floor:
                self._room -= size
                shown[item] = markup
            elif size < most_bytes // 50:  # If not even a small one fits, the share is used up.
                break
        return shown

    def _incidents(
        self, problems_of: Callable[[Audit], list[Problem]], room: int
    ) -> list[Incident]:
        """Returns all the incidents of these problems, and sets room aside for those that fit."""
        incidents = [each for a in self._audits for each in incidents_of(a, problems_of(a))]
        row = templates.macros("incidents").row
        fitting = self._fit(in_turns(incidents), lambda i: row(i, None), _MOST_INCIDENTS, room)
        self._rows |= {id(problem): each.anchor for each in fitting for problem in each.problems}
        return incidents

    def _rows_of(self, incidents: list[Incident]) -> list[Markup]:
        row = templates.macros("incidents").row
        return [
            row(each, self._cards.get((each.audit, audited_with(each.worst.stream))))
            for each in worst_first(incidents)
            if id(each.worst) in self._rows
        ]

    def _attention(self, incidents: list[Incident], changes: list[ShownChange]) -> Section:
        """Lists the violations, the open changes that need attention, and then the warnings."""
        wanted = [change for change in changes if change.needs_attention]
        rows = [
            *self._rows_of([each for each in incidents if each.worst.fails]),
            *map(templates.macros("changes").row, wanted),
            *self._rows_of([each for each in incidents if not each.worst.fails]),
        ]
        return Section(
            "problems", "Needs attention", "incident", len(incidents) + len(wanted), rows
        )

    def _workflow(self, workflow: Workflow) -> Section:
        cards = [
            Card(
                audit,
                account,
                sorted(audit.raised.get(account.stream, ()), key=rank_of),
                workflow.is_open(account.fields()),
                self._rows,
            )
            for audit in self._audits
            for account in audit.result.accounts[workflow.name]
        ]
        chosen = _by_priority(cards)[:_MOST_CARDS]

        def render(card: Card) -> Markup:
            if card.account.is_withheld:
                return Markup(templates.macros("parts").withheld(card))
            [(folded, _)] = card.audit.history.fold([card.account.stream])
            state = folded.states[workflow.name]
            if isinstance(state, Session):
                return self._session(card, state, chosen[chosen.index(card) :])
            return Markup(templates.macros(workflow.name).card(card, state))

        shown = self._fit(chosen, render, _MOST_CARDS, workflow.most_bytes)
        self._cards |= {(card.audit, card.account.stream): card for card in shown}
        trend = week_stacks(each for card in cards for each in card.account.dispositions)
        markups = list(shown.values())
        return Section(workflow.name, workflow.title, workflow.noun, len(cards), markups, trend)

    def _session(self, card: Card, session: Session, waiting: list[Card]) -> Markup:
        """The sessions that are waiting for a place share the room by their lengths."""
        macros = templates.macros("sessions")
        spare = self._room - _SESSION_BYTES * len(waiting)
        share = spare * card.steps // max(sum(each.steps for each in waiting), 1)
        least = _TROUBLED_STEP_BYTES if card.problems else _STEP_BYTES
        room = min(max(share, least), self._room * 3 // 4)  # The rest of the card must fit too.
        listed = steps.steps_that_fit(
            card.audit,
            session.stream,
            steps.steps_of(session),
            room,
            lambda step, entry: macros.step(step, entry, session.top),
        )
        checks = steps.newest_checks(session)
        failed = [call.result_seq for call, check in checks if check.result == "failed"]
        failures = card.audit.read_evidence(failed)
        return Markup(macros.card(card, session, checks, failures, listed))

    def _commits(self, rows: list[Row], changes: list[ShownChange]) -> Section:
        row = templates.macros("commits").row
        anchors = {sha: change.anchor for change in changes for sha in change.receipt.commits}
        shown = self._fit(range(len(rows)), lambda at: row(rows[at], anchors), _MOST_ROWS, 150_000)
        return Section("commits", "Commits", "commit", len(rows), [*shown.values()])


def _standing(audit: Audit) -> list[Problem]:
    return [problem for problem in audit.result.problems if not problem.waived_by]


def _waived(audit: Audit) -> list[Problem]:
    return [problem for problem in audit.result.problems if problem.waived_by]


def _by_priority(cards: list[Card]) -> list[Card]:
    """Puts first those that a listed incident links to, then other troubled, open and new ones."""

    def priority(card: Card) -> tuple[bool, tuple[int, int], bool]:
        is_linked = any(map(card.row_of, card.problems))
        worst = rank_of(card.problems[0]) if card.problems else (9, 0)
        return not is_linked, worst, not card.is_open

    # An import does not record sessions in the order of their times.
    by_age = sorted(cards, key=lambda c: c.account.overview.last_at if c.account.overview else "")
    by_age.reverse()
    return sorted(by_age, key=priority)
