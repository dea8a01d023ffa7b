"""What `ledger session` prints: the list, and one session from its first prompt to its end."""

import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterator

from ledger.text import counted, one_line, printable
from loop_ledger.commands.cli.views.columns import fitted, lined_up
from loop_ledger.projections.model.problems import Problem
from loop_ledger.projections.session.state import Call, Session, Utterance
from loop_ledger.projections.session.story import (
    checks_of,
    ending_of,
    subject_of,
    turns_of,
)
from loop_ledger.queries.file_changes import Changer
from loop_ledger.queries.sessions import Listed, Told

_MOST = 40
_HEADINGS = ("ID", "LAST (UTC)", "HOST", "CALLS", "FILES", "PROBLEMS", "FIRST PROMPT")
_MOST_LINES = 6  # Of a prompt or a reply. Two are its last, where it comes to the point.
_WIDEST_TOOL = 18
_MOST_CHANGES = 8


def list_lines(listed: list[Listed], width: int) -> list[str]:
    if not listed:
        return [
            "No session is recorded yet.",
            "Once `ledger setup` has run, each new one is. `ledger doctor` checks the hooks.",
            "`ledger import --sessions` imports this project's past ones.",
        ]
    shown = listed[-_MOST:]
    table = lined_up([_HEADINGS, *map(_row, shown)], width, right=(3, 4, 5))
    calls = sum(each.overview.tool_calls for each in listed)
    total = f"{counted(len(listed), 'session')}, {counted(calls, 'call')}"
    if troubled := [each for each in listed if _standing(each)]:
        total += f", {counted(sum(map(_standing, troubled)), 'problem')}"
    if len(shown) < len(listed):
        total += f". These are the newest {_MOST}; --json lists all"
    busy = [each for each in listed if each.overview.tool_calls]
    example = (troubled or busy or listed)[-1].short_id
    return [*table, "", f"{total}.", f"To read one: ledger session {example}"]


def _standing(listed: Listed) -> int:
    return sum(problem.waived_by is None for problem in listed.problems)


def _row(listed: Listed) -> tuple[str, ...]:
    overview = listed.overview
    return (
        listed.short_id,
        f"{overview.last_at[:10]} {overview.last_at[11:16]}",
        overview.host or "",
        f"{overview.tool_calls:,}",
        "?" if overview.files is None else f"{overview.files:,}",
        f"{_standing(listed):,}" if _standing(listed) else "-",
        _first_prompt(listed),
    )


def _first_prompt(listed: Listed) -> str:
    text = listed.overview.first_prompt or ""
    prompt = "(withheld)" if listed.account.is_withheld else one_line(text)
    return prompt if listed.ledger is None else f"{listed.ledger}: {prompt}"


def changer_lines(changers: list[Changer], path: str, width: int) -> list[str]:
    if not changers:
        return [f"No recorded session changed {path}."]
    shown = changers[:_MOST]
    headings = ("ID", "CHANGED (UTC)", "HOST", "PERSON", "FIRST PROMPT")
    heading, *rows = lined_up([headings, *map(_changer_row, shown)], width)
    lines = [heading]
    for row, changer in zip(rows, shown, strict=True):
        lines += [row, *_changes(changer)]
    total = f"{counted(len(changers), 'session')} changed {path}, newest first."
    if len(shown) < len(changers):
        total += f" These are the newest {_MOST}; --json lists all."
    return [*lines, "", total, f"To read one: ledger session {shown[0].listed.short_id}"]


def _changer_row(changer: Changer) -> tuple[str, ...]:
    listed = changer.listed
    at = changer.changes[0].occurred_at
    who = (listed.overview.host or "", listed.overview.person or "-")
    return (listed.short_id, f"{at[:10]} {at[11:16]}", *who, _first_prompt(listed))


def _changes(changer: Changer) -> Iterator[str]:
    """The newest entries, under the path where each was made."""
    by_path = defaultdict(list)
    for change in changer.changes[:_MOST_CHANGES]:
        by_path[change.path].append(f"#{change.seq}")
    for path, seqs in by_path.items():
        yield f"    {path}  {' '.join(seqs)}"
    if older := changer.changes[_MOST_CHANGES:]:
        yield f"    and {counted(len(older), 'older change')}"


def story_lines(told: Told, width: int) -> list[str]:
    session = told.session
    parts = [
        _heading(told),
        *_turns(session, width),
        _section("Files changed", _files(session, width)),
        _section("Checks", _checks(session, width)),
        _section("Commits", _commits(session, width)),
        _section("Claims", list(_claims(session, width))),
        _section("Problems", list(_problems(told.listed.problems, session, width)))
        or ["No problems."],
        _section("Remarks", list(_problems(told.listed.remarks, session, width))),
        _section("Not checked", [f"  {note}" for note in told.not_checked]),
        ["Times are in UTC. `ledger show SEQ` prints an entry #SEQ in full."],
    ]
    return [line for part in parts if part for line in (*part, "")][:-1]


def _section(title: str, body: list[str]) -> list[str]:
    return [title, *body] if body else []


def _heading(told: Told) -> list[str]:
    session = told.session
    start, end = (f"{time[:10]} {time[11:16]}" for time in (session.started_at, session.last_at))
    sources = [
        name
        for name, is_had in (("hooks", session.hooked), ("its transcript", session.imported))
        if is_had
    ]
    outcomes = Counter(call.outcome for call in session.calls)
    work = [counted(len(session.prompts), "prompt"), counted(len(session.calls), "call")]
    work += [f"{outcomes[name]:,} {name}" for name in ("failed", "denied") if outcomes[name]]
    branch = session.branch and f"on {session.branch}"
    facts = {
        "agent": ", ".join(filter(None, (session.host, session.model))),
        "person": session.person,
        "where": " ".join(filter(None, (session.repo or session.top, branch))),
        "when": f"{start} to {end.removeprefix(start[:11])}",
        "work": ", ".join(work),
        "tokens": (tokens := session.tokens)
        and f"{tokens.input_tokens:,} in, {tokens.output_tokens:,} out, "
        f"{tokens.cache_read_tokens:,} read from the cache, {tokens.cache_write_tokens:,} written",
        "from": " and ".join(sources),
        "ledger": told.listed.ledger,
    }
    return [f"Session {told.listed.id}", *(f"  {k:<7} {v}" for k, v in facts.items() if v)]


def _turns(session: Session, width: int) -> Iterator[list[str]]:
    digits = len(str(session.last_seq)) + 1
    tools = min(max((len(call.tool or "") for call in session.calls), default=0), _WIDEST_TOOL)
    agents: dict[str, int] = {}
    for prompt, steps in turns_of(session):
        told = _said(prompt, f"{prompt.at[11:16]} > ", digits, width) if prompt else []
        for step in steps:
            agent = step.agent_id if isinstance(step, Utterance) else step.where.agent_id
            who = f"sub {agents.setdefault(agent, len(agents) + 1)}" if agent else ""
            if isinstance(step, Call):
                tool = fitted(step.tool or "?", _WIDEST_TOOL).ljust(tools)
                lead = f"{f'#{step.seq}':>{digits}} {who:<7} {tool}  "
                told.append((lead + _call(step, session.top, max(width - len(lead), 40))).rstrip())
            elif not step.interim:
                told += _said(step, f"{who or step.at[11:16]:<5} < ", digits, width)
        yield told


def _call(call: Call, top: str | None, room: int) -> str:
    ending = f"  [{ending_of(call)}]" if ending_of(call) else ""
    return (fitted(subject_of(call, top), room - len(ending)) + ending).lstrip()


def _said(said: Utterance, lead: str, digits: int, width: int) -> list[str]:
    lead = f"{f'#{said.seq}':>{digits}} {lead}"
    text = "(its text was not kept)" if said.text is None else said.text
    room = max(width - len(lead), 30)
    wrapped = [
        part
        for line in text.splitlines()
        for part in textwrap.wrap(printable(one_line(line)), room)
    ]
    if len(wrapped) > _MOST_LINES + 1:
        wrapped[_MOST_LINES - 2 : -2] = [f"... {len(wrapped) - _MOST_LINES:,} more lines ..."]
    first, *others = wrapped or [""]
    return [lead + first, *(" " * len(lead) + line for line in others)]


def _files(session: Session, width: int) -> list[str]:
    times = Counter(path for call in session.calls for path in call.written)
    return [
        f"  {fitted(path, width - 2)}" + (f"  ({number} times)" if number > 1 else "")
        for path, number in times.items()
    ]


def _checks(session: Session, width: int) -> list[str]:
    """Each command once, by its newest run."""
    runs: dict[tuple[str, str], list[tuple[Call, str]]] = {}
    for call, check in checks_of(session):
        key = (check.kind, check.command)
        runs[key] = [*runs.pop(key, []), (call, check.result)]
    rows = []
    for (kind, command), results in runs.items():
        call, result = results[-1]
        earlier = Counter(result for _, result in results[:-1])
        before = ", ".join(f"{number} {name}" for name, number in earlier.items())
        what = one_line(command) + (f"  (before: {before})" if before else "")
        rows.append((f"#{call.result_seq}", kind, result, what))
    return lined_up(rows, width, right=(0,), indent="  ")


def _commits(session: Session, width: int) -> list[str]:
    rows = [(f"#{c.call.result_seq}", c.sha[:10], c.subject or "") for c in session.commits]
    return lined_up(rows, width, right=(0,), indent="  ")


def _claims(session: Session, width: int) -> Iterator[str]:
    claims = [claim for claim in session.claims if not claim.interim]
    rows = [(f"#{claim.seq}", claim.kind, claim.finding, f'"{claim.text}"') for claim in claims]
    for claim, line in zip(claims, lined_up(rows, width, right=(0,), indent="  "), strict=True):
        yield line
        if claim.finding == "unobserved":
            yield from _indented(claim.message, width)


def _problems(problems: list[Problem], session: Session, width: int) -> Iterator[str]:
    for problem in problems:
        place = f"#{problem.seq}" if problem.seq else ""
        if problem.stream != session.stream:
            place += f" in {problem.stream}"
        waived = f" (waived by #{problem.waived_by})" if problem.waived_by else ""
        yield f"  {place}  {problem.severity} {problem.rule}{waived}"
        yield from _indented(problem.message, width)


def _indented(text: str, width: int) -> list[str]:
    return textwrap.wrap(printable(text), width, initial_indent="    ", subsequent_indent="    ")
