"""Finds the claims in a reply: cuts its Markdown into sentences, and reads each in its context."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from loop_ledger.projections.session.checks import Kind
from loop_ledger.projections.session.claims.claim import Claim, may_claim, may_concede
from loop_ledger.projections.session.claims.phrases import (
    GOVERNS,
    GOVERNS_NEARBY,
    LIST_ITEM,
    LIST_PASSES,
)
from loop_ledger.projections.session.claims.sentences import claims_in, concedes, mark_subjects

_FENCE = re.compile(r"(?:[-*] |\d+\. )?(`{3,}|~{3,})(?!.*```)")
_ITEM = re.compile(r"(?:[-*+•]|\d{1,3}[.)])\s+")
_SENTENCE_END = re.compile(
    r"(?<!\be\.g)(?<!\bi\.e)(?<!\bvs)(?<![ /.!?])[.!?][*_)]*\s+|`[^`]*`|\"[^\"]*\""
)
_MAY_END = re.compile(r"[.!?][*_)]*\s")
_LONGEST_SENTENCE = 600
_LONGEST_TEXT = 200
# What stands under such a heading or lead-in is wanted, planned, past, or said by someone else.
_NOT_REPORTED = re.compile(
    r"\b(next steps?|to ?do|(?<!test )plan|criteria|definition of done|done when|goals?"
    r"|requirements?|prerequisites?|expected|expect|should|must|will|would|i'll|we'll|need to"
    r"|make sure|ensure|to (verify|test|confirm|check|do)|how to|remaining|if|once|until"
    r"|before|baseline|previously|example|template|says?|said|claims?|claimed|wrote|message"
    r"|suggested|proposed|ci|github actions)\b"
)
_MENDS = re.compile(
    r"^(?!.*(\bnot\b|n't|\bto be\b|still|remain|\bun))"
    r".*\b(fix(ed|es)|resolved|addressed|w(as|ent) wrong)\b",
    re.I,
)
_PAST = re.compile(r"\W*(before|baseline|expected|target)\W*", re.I)
_REPORTED = re.compile(r"\b(met|satisfied|verified|results?|after|as expected|completed?)\b")


def read_reply(text: str) -> list[Claim]:
    sentences = [(s if len(s) <= _LONGEST_SENTENCE else "", told) for s, told in _sentences(text)]
    placed = list(_placed_claims(sentences))
    if not placed:
        return []
    conceded: set[Kind] = set()  # An honest report of a partial result is no claim.
    failed: set[Kind] = set()  # Said to have failed, perhaps before it was mended.
    is_history = False  # What follows "Fixed:" tells how things were.
    for at, (sentence, _) in enumerate(sentences):
        if sentence.startswith("#") or sentence.rstrip("*_").endswith(":"):
            is_history = bool(_MENDS.search(sentence))
        if may_concede(sentence.lower()):
            marked = mark_subjects(sentence)
            if failing := concedes(marked, alone=True):
                failed |= failing
                if not is_history:
                    conceded |= failing & {claim.kind for place, claim in placed if place < at}
                conceded |= concedes(marked, history_ends=len(marked), alone=True)
    found = [claim for _, claim in placed]
    found = [
        replace(claim, part=True) if claim.kind in failed and claim.qualifier == "unit" else claim
        for claim in found
        if claim.kind not in conceded
    ]
    if not all(claim.vague for claim in found):
        found = [claim for claim in found if not claim.vague]
    widest: dict[str, Claim] = {}
    for claim in sorted(found, key=lambda claim: claim.part):
        widest.setdefault(claim.kind, claim)
    return list(widest.values())


def _placed_claims(sentences: list[tuple[str, bool]]) -> Iterator[tuple[int, Claim]]:
    """Yield each claim with the number of its sentence."""
    lead_passes = False
    for at, (sentence, is_reported) in enumerate(sentences):
        is_item = lead_passes and bool(LIST_ITEM.fullmatch(mark_subjects(sentence)))
        lead_passes = is_item
        if is_reported and (is_item or may_claim(sentence.lower())):
            marked = mark_subjects(sentence)
            lead_passes = is_item or _announces(marked)
            marked = f"{marked.rstrip('.')} passes" if is_item else marked
            for claim in claims_in(marked, sentences[at - 1][0] if at else ""):
                yield at, replace(claim, text=" ".join(sentence.split())[:_LONGEST_TEXT])


def _announces(marked: str) -> bool:
    """Tell whether a sentence says that what is listed next passes."""
    if not marked.endswith(":") or not LIST_PASSES.search(marked):
        return False
    return not GOVERNS.search(marked) and not GOVERNS_NEARBY.search(marked)


def _sentences(text: str) -> Iterator[tuple[str, bool]]:
    """Yield each sentence outside code and quotations, and whether it may be a report there."""
    fence = ""
    heading = lead = True
    past: list[int] = []  # A table's columns that tell how things were.
    for written in text.splitlines():
        line = written.strip()
        opening = _FENCE.match(line)
        if fence or opening:
            if not fence and opening:
                fence = opening[1]
            elif line.startswith(fence):
                fence = ""
            continue
        item = _ITEM.match(line)
        if not line or line.startswith((">", "$ ")) or (written[:4] == "    " and not item):
            continue
        if line.startswith("#"):
            heading = _allows(line)
            lead = True
        elif not item and line[0] not in "|✅✓✔":
            lead = True
        line = line[item.end() :] if item else line
        if line.startswith("|"):
            cells = line.split("|")
            past = past or [at for at, cell in enumerate(cells) if _PAST.fullmatch(cell)]
            line = "|".join(cell for at, cell in enumerate(cells) if at not in past)
        else:
            past = []
        if not line.startswith(("[ ]", "⬜", "☐")):
            is_listed = bool(item) or line.startswith(("|", "✅", "✓", "✔"))
            is_ticked = line.lower().startswith("[x]")
            for sentence in _split(line):
                yield sentence, is_ticked or not is_listed or (heading and lead)
        if not item and (line.rstrip("*_").endswith(":") or re.fullmatch(r"\*\*[^*]+\*\*", line)):
            lead = _allows(list(_split(line))[-1])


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
