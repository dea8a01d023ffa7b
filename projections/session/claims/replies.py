"""The claims in a reply: its Markdown is cut into sentences, and each is read in its context."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from loop_ledger.projections.session.claims.claim import Claim
from loop_ledger.projections.session.claims.sentences import claims_in, concedes
from loop_ledger.projections.session.claims.subjects import mark_subjects

_MAY_CLAIM = re.compile(
    r"pass|green|clean|succe|compil|build|built|\bok\b|error|fail|issue|warning|problem|violation"
    r"|check|happy|\bfine|\bgood|\bexit|[✅✓✔☑🟢]|\[x\]"
)
_FENCE = re.compile(r"(?:[-*] |\d+\. )?(`{3,}|~{3,})(?!.*```)")
_ITEM = re.compile(r"(?:[-*+•]|\d{1,3}[.)])\s+")
_SENTENCE_END = re.compile(r"(?<!\be\.g)(?<!\bi\.e)(?<!\bvs)[.!?]+[*_)]*\s+|`[^`]*`|\"[^\"]*\"")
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
_REPORTED = re.compile(r"\b(met|satisfied|verified|results?|after|as expected|completed?)\b")


def find_claims(text: str) -> list[Claim]:
    """At most one claim of each kind: the reply's widest, and of those its first."""
    if not _MAY_CLAIM.search(text.lower()):
        return []
    found: list[Claim] = []
    conceded = set()
    before = ""
    for sentence, is_reported in _sentences(text):
        if len(sentence) > _LONGEST_SENTENCE:
            continue
        marked = mark_subjects(sentence)
        conceded |= concedes(marked)
        if is_reported and _MAY_CLAIM.search(sentence.lower()):
            quoted = " ".join(sentence.split())[:_LONGEST_TEXT]
            found += [replace(claim, text=quoted) for claim in claims_in(marked, before)]
        before = marked
    if not all(claim.vague for claim in found):
        found = [claim for claim in found if not claim.vague]
    widest: dict[str, Claim] = {}
    for claim in sorted(found, key=lambda claim: claim.part):
        widest.setdefault(claim.kind, replace(claim, concedes=claim.kind in conceded))
    return list(widest.values())


def _sentences(text: str) -> Iterator[tuple[str, bool]]:
    """Each sentence outside code and quotations, and whether its context lets it be a report."""
    fence = ""
    heading = lead = True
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
            heading, lead = _allows(line), True
        elif not item and line[0] not in "|✅✓✔":
            lead = True
        line = line[item.end() :] if item else line
        if not line.startswith("[ ]"):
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
    if not line.startswith("|"):
        for found in _SENTENCE_END.finditer(line):
            if found[0][0] in ".!?":
                yield line[start : found.end()].strip()
                start = found.end()
    if start < len(line):
        yield line[start:]
