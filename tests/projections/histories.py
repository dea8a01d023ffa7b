"""Judges several streams as replay does, with no chain."""

from msgspec.structs import replace

from ledger.format.trust import Redaction
from loop_ledger.projections.audit.admission import TrustFacts
from loop_ledger.projections.audit.judgement import Judgement
from loop_ledger.projections.audit.streams import audit_stream
from tests.support import events


def within(stream, *steps):
    return [(stream, step) for step in steps]


class Judged:
    """`placed` are (stream, step) pairs. `erased` maps a seq to that of its redaction."""

    def __init__(self, *placed, erased=None):
        redactions = {seq: Redaction(by, seq, "test", []) for seq, by in (erased or {}).items()}
        numbered = events("", *(step for _, step in placed))
        streams = {}
        for (stream, _), event in zip(placed, numbered, strict=True):
            seq = event.seq + sum(by <= event.seq for by in (erased or {}).values())
            streams.setdefault(stream, []).append(replace(event, stream=stream, seq=seq))
        trust = TrustFacts(redactions)
        self.audits = {name: audit_stream(name, found, trust) for name, found in streams.items()}
        now = max(audit.clock or "" for audit in self.audits.values())
        self.judgement = Judgement(self.audits.values(), now)

    @property
    def problems(self):
        return [p for stream in self.audits for p in self.judgement.problems_of(stream)]

    @property
    def violations(self):
        return [problem.rule for problem in self.problems if problem.fails]

    def objections(self, head, pr=7, repo="acme/shop"):
        return [each.rule.id for each in self.judgement.check_merge(pr, head, repo).objections]
