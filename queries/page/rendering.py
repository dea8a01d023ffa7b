"""Fills the templates, keeping each part of the page within its share of bytes."""

from base64 import b64encode
from collections import Counter
from hashlib import sha256
from importlib import resources
from typing import Any

import jinja2
import msgspec
from markupsafe import Markup, escape
from msgspec.structs import replace

from ledger.format.entry import Entry
from ledger.text import counted, printable, shorten
from ledger.vocabulary.gate import PERSONAS
from loop_ledger.projections.audit.replay import EMPTY, FAIL, PASS
from loop_ledger.projections.cycle.summary import verdict_word
from loop_ledger.projections.loop.guidance import next_of
from loop_ledger.projections.model.problems import Problem
from loop_ledger.projections.self_review.policy import PASS_MARK
from loop_ledger.projections.session import story
from loop_ledger.queries.page import contents, figures
from loop_ledger.queries.page.contents import Audit, Section

_LONGEST_TEXT = 400
_LONGEST_DATA = 1500
_TELLING = ("text", "command", "paths", "outcome", "exit_code", "output_tail", "reason", "output")
_PROBLEM_MARKUP = 1000  # Bytes around a problem's own text.
_MOST_EVIDENCE = 8  # Entries shown for one problem.


class Cards(msgspec.Struct):
    section: Section
    total: int
    open: int
    shown: dict[str, Markup]  # By stream.

    @property
    def left_out(self) -> int:
        return self.total - len(self.shown)


def render_page(audits: list[Audit], verdict: str) -> str:
    """Renders the audit of one ledger, or those of a team's ledgers one after another."""
    environment = _environment()
    style = _read("page.css")
    script = _read("page.js")
    return environment.get_template("page.html.j2").render(
        verdict=verdict,
        ledgers=[_render_ledger(audit, len(audits)) for audit in audits],
        style=Markup(style),
        script=Markup(script),
        style_hash=_policy_hash(style),
        script_hash=_policy_hash(script),
    )


def _render_ledger(audit: Audit, ledgers: int) -> Any:
    """Returns the template's exports, its `top` and its `body`. The ledgers share the room."""
    environment = _environment()
    # Seqs and streams repeat between a team's ledgers, and so would the ids made from them.
    environment.globals["prefix"] = f"{audit.name}/" if audit.name and ledgers > 1 else ""
    problems = audit.result.problems
    listed, evidence = _problems_that_fit(environment, audit, contents.PROBLEM_BYTES // ledgers)
    by_stream: dict[str, list[Problem]] = {}
    for problem in problems:
        by_stream.setdefault(problem.stream, []).append(problem)
    cited = {problem.stream for problem in listed}
    sections = [
        _cards(environment, section, audit, by_stream, cited, set(evidence))
        for section in (replace(s, most_bytes=s.most_bytes // ledgers) for s in contents.SECTIONS)
    ]
    rules = Counter((contents.rank_of(p), contents.standing_of(p), p.rule) for p in problems)
    values = {
        "audit": audit,
        "verified": audit.history.verified,
        "counts": Counter(map(contents.standing_of, problems)),
        "rules": sorted(rules.items(), key=lambda item: (item[0][0], -item[1], item[0])),
        "problems": sorted(listed, key=lambda p: (contents.rank_of(p), p.stream, p.seq or 0)),
        "evidence": evidence,
        "sections": [cards for cards in sections if cards.total],
        "card_of": {name: cards.section.noun for cards in sections for name in cards.shown},
    }
    return environment.get_template("ledger.html.j2").make_module(values)


def _problems_that_fit(
    environment: jinja2.Environment, audit: Audit, room: int
) -> tuple[list[Problem], dict[int, Markup]]:
    """Chooses the problems to list, and renders their evidence. None is listed without that."""
    render = _macros(environment, "problems").entry
    candidates = contents.problems_by_priority(audit.result.problems)[: contents.MOST_PROBLEMS]
    entries = audit.read_entries({s for p in candidates for s in _cited(p)})
    listed: list[Problem] = []
    evidence: dict[int, Markup] = {}
    for problem in candidates:
        seqs = _cited(problem) & entries.keys()
        cards = {seq: render(entries[seq]) for seq in seqs - evidence.keys()}
        texts = (escape(_shown(text)) for text in (problem.message, problem.stream))
        room -= _PROBLEM_MARKUP + sum(len(text.encode()) for text in (*texts, *cards.values()))
        if room < 0:
            break
        listed.append(problem)
        evidence |= cards
    return listed, dict(sorted(evidence.items()))


def _cited(problem: Problem) -> set[int]:
    return {
        seq for seq in (problem.seq, problem.waived_by, *problem.evidence[:_MOST_EVIDENCE]) if seq
    }


def _cards(
    environment: jinja2.Environment,
    section: Section,
    audit: Audit,
    problems: dict[str, list[Problem]],
    cited: set[str],
    evidence: set[int],
) -> Cards:
    accounts = audit.result.accounts[section.workflow]
    cards = Cards(section, len(accounts), sum(map(section.has_open, accounts)), {})
    room = section.most_bytes
    chosen = contents.accounts_by_priority(section, accounts, problems, cited)
    for account in chosen[: contents.MOST_CARDS]:
        own = sorted(problems.get(account.stream, ()), key=contents.rank_of)
        if account.is_withheld:
            card = _macros(environment, "parts").withheld(section.noun, account.stream, own)
        else:
            [(folded, _)] = audit.history.fold([account.stream])
            state = folded.states[section.workflow]
            card = _macros(environment, section.workflow).card(state, own, evidence)
        if len(card.encode()) <= room:
            room -= len(card.encode())
            cards.shown[account.stream] = card
    return cards


def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_read),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        figures=figures,
        story=story,
        counted=counted,
        next_of=next_of,
        verdict_word=verdict_word,
        MOST_EVIDENCE=_MOST_EVIDENCE,
        TONES={PASS: "good", FAIL: "violation", EMPTY: "warning"},
        PASS_MARK=PASS_MARK,
        PERSONAS=PERSONAS,
    )
    environment.filters.update(
        anchor=lambda name: sha256(name.encode()).hexdigest()[:16],
        data=_data_of,
        grouped="{:,}".format,
        moment=lambda time: f"{time[:10]} {time[11:19]}",
        standing=contents.standing_of,
        words=lambda name: name.replace("_", " "),
    )
    return environment


def _shown(value: object) -> str:
    """Every value that a template prints passes through here, and is then escaped."""
    if isinstance(value, Markup):
        return value
    if isinstance(value, float):
        return f"{value:.5g}"
    return "" if value is None else printable(shorten(str(value), _LONGEST_TEXT))


def _data_of(entry: Entry) -> Markup:
    data = entry.data or b"{}"
    if entry.header.type.startswith("session."):
        data = _telling_first(data)
    text = msgspec.json.format(data, indent=2).decode()
    lines = [printable(line) for line in text[:_LONGEST_DATA].split("\n")]
    if len(text) > _LONGEST_DATA:
        lines.append(f"... cut short: `ledger show {entry.header.seq}` prints all of it")
    return escape("\n".join(lines))


def _telling_first(data: bytes) -> bytes:
    """What was run or said would otherwise lie past the cut, behind where it was."""
    fields = msgspec.json.decode(data, type=dict[str, msgspec.Raw])
    return msgspec.json.encode({name: fields[name] for name in _TELLING if name in fields} | fields)


def _macros(environment: jinja2.Environment, name: str) -> Any:
    return environment.get_template(f"{name}.html.j2").module


def _read(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text(encoding="utf-8")


def _policy_hash(text: str) -> str:
    return "sha256-" + b64encode(sha256(text.encode()).digest()).decode()
