"""Sessions, judged by rules that are written in place."""

import json

from loop_ledger.projections.audit.admission import TrustFacts
from loop_ledger.projections.audit.streams import audit_stream
from loop_ledger.projections.team.adoptions import Adoption, Adoptions
from loop_ledger.projections.team.rules import parse_rules
from tests.support import events


def rule(id="x", severity="violation", message="Do not.", **keys):
    keys = {"id": id, "severity": severity, "message": message} | keys
    lines = (f"{key.rstrip('_')} = {json.dumps(value)}\n" for key, value in keys.items())
    return "[[rule]]\n" + "".join(lines)


def held(*texts_by_seq):
    return Adoptions(tuple(Adoption(seq, parse_rules(text)) for seq, text in texts_by_seq))


def judged(rules, *parts, stream="session/s"):
    adoptions = held((0, rules)) if isinstance(rules, str) else rules
    made = events(stream, *(each for part in parts for each in part))
    return audit_stream(stream, made, TrustFacts(adoptions=adoptions))


def outcome(rules, *parts):
    audit = judged(rules, *parts)
    if any(problem.rule.startswith("team.") for problem in audit.problems):
        return "fires"
    return "unjudged" if audit.unjudged else "passes"
