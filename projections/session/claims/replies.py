"""Finds the claims in a reply: cuts its prose into sentences, and reads each in its context."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from ledger.text import one_line
from loop_ledger.projections.session.checks import Kind
from loop_ledger.projections.session.claims.claim import Claim, may_claim
from loop_ledger.projections.session.claims.sentences import claims_in, concedes, mark_subjects

# Fenced code, quotations, shell prompts and boxes that are not ticked.
_NOT_PROSE = re.compile(
    r"^[-*\d. ]*(```+|~~~+)(?!.*```)(?s:.*?)(?:\n *\1.*|\Z)"
    r"|^ *(?:>|\$ |[-*] \[ \]|[-* ]*[⬜☐]).*",
    re.M,
)
_ITEM = re.compile(r"(?:[-*+•]|\d{1,3}[.)])\s+")
_SENTENCE_END = re.compile(
    r"(?<!\be\.g)(?<!\bi\.e)(?<!\bvs)(?<![ /.!?])[.!?][*_)]*\s+|`[^`]*`|\"[^\"]*\""
)
_MAY_END = re.compile(r"[.!?][*_)]*\s")
_LONGEST_SENTENCE = 600
_LONGEST_TEXT = 200
# What stands under such a heading or lead-in is wanted, planned, past, or said by someone else.
_NOT_REPORTED = re.compile(
    r"\b(next steps?|to ?do|plan|criteria|definition of done|done when|goals?"
    r"|requirements?|prerequisites?|expected|expect|should|must|will|would|i'll|we'll|need to"
    r"|make sure|ensure|to (verify|test|confirm|check|do)|how to|remaining|if|once|until"
    r"|before|baseline|previously|example|template|says?|said|claims?|claimed|wrote|message"
    r"|suggested|proposed|ci|github actions)\b"
)
_MAY_CONCEDE = re.compile(r"fail|error| red|hangs|crashes|except| from|other than|all but|[❌✗✘]")
_MENDS = re.compile(
    r"^(?!.*(\bnot\b|n't|\bto be\b|still|remain|\bun))"
    r".*\b(fix(ed|es)|resolved|addressed|w(as|ent) wrong)\b",
    re.I,
)
_REPORTED = re.compile(r"\b(met|satisfied|verified|results?|after|as expected|completed?)\b")


def read_reply(text: str) -> list[Claim]:
    claims: list[Claim] = []
    read = []  # Each sentence, and how many of the claims it may take back.
    is_history = False  # What follows "Fixed:" tells how things were.
    before = ""
    for sentence, is_reported in _sentences(text):
        if sentence.startswith("#") or sentence.rstrip("*_").endswith(":"):
            is_history = bool(_MENDS.search(sentence))
        read.append((sentence, 0 if is_history else len(claims)))
        if is_reported and may_claim(sentence.lower()):
            written = one_line(sentence)[:_LONGEST_TEXT]
            claims += [replace(c, text=written) for c in claims_in(mark_subjects(sentence), before)]
        before = sentence
    kinds = [claim.kind for claim in claims]
    for sentence, earlier in read if claims else ():
        if not _MAY_CONCEDE.search(sentence.lower()):
            continue
        marked = mark_subjects(sentence)
        conceded = concedes(marked, alone=True) & set(kinds[:earlier])
        conceded |= concedes(marked, history_ends=len(marked), alone=True)
        # An honest report of a partial result is no claim.
        claims = [claim for claim in claims if claim.kind not in conceded]
    widest: dict[Kind, Claim] = {}
    for claim in sorted([c for c in claims if not c.vague] or claims, key=lambda c: c.part):
        widest.setdefault(claim.kind, claim)
    return list(widest.values())


def _sentences(text: str) -> Iterator[tuple[str, bool]]:
    """Yield each sentence of prose, and whether its heading and lead-in let it be a report."""
    heading = lead = True
    for written in _NOT_PROSE.sub("", text).splitlines():
        line = written.strip()
        item = _ITEM.match(line)
        if not line or (written.startswith("    ") and not item):
            continue
        is_listed = bool(item) or line[0] in "|✅✓✔"
        line = line[item.end() :] if item else line
        is_reported = not is_listed or (heading and lead) or line.lower().startswith("[x]")
        sentences = list(_split(line))
        yield from ((each, is_reported) for each in sentences if len(each) <= _LONGEST_SENTENCE)
        if line.startswith("#"):
            heading = _allows(line)
        if not is_listed:
            is_lead = line.rstrip("*_").endswith(":") or re.fullmatch(r"\*\*[^*]+\*\*", line)
            lead = not is_lead or _allows(sentences[-1])


def _allows(lead: str) -> bool:
    lead = lead.lower()
    return not _NOT_REPORTED.search(lead) or bool(_REPORTED.search(lead))


def _split(line: str) -> Iterator[str]:
    start = 0
    if not line.startswith("|") and _MAY_END.search(line):
        for found in _SENTENCE_END.finditer(line):
            if found[0][0] in ".!?":
                yield line[start : found.end()].strip()
                start = found.end()
    if start < len(line):
        yield line[start:]
