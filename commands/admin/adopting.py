"""`ledger rules adopt`: a human records a rules file, so that no agent can edit it."""

import msgspec

from ledger.chain import Chain
from ledger.errors import RefusedError
from ledger.vocabulary import may_write
from ledger.vocabulary.rules import RULES_STREAM, RulesAdopted
from ledger.write.drafts import draft_of
from loop_ledger.projections.model.problems import VIOLATION
from loop_ledger.projections.team.adoptions import Adoptions
from loop_ledger.projections.team.rules import Rules
from loop_ledger.queries.audit.history import resume
from loop_ledger.queries.audit.integrity import require_remembered_head
from loop_ledger.queries.audit.stream import read_trust
from loop_ledger.queries.team.files import read_rules


class Adopted(msgspec.Struct):
    seq: int
    rules: Rules
    is_new: bool
    given_up: list[str] = []  # Rules that held until now, and are gone or only warnings.


def adopt(path: str, *, actor: str) -> Adopted:
    file = read_rules(path)
    with Chain() as chain:
        require_remembered_head(chain)
        grant = chain.keyring.grant_held(actor, chain.reader.trust())
        if not may_write(grant.role, RulesAdopted.TYPE):
            raise RefusedError(
                f"{actor} has the role {grant.role}, and only a human or an owner may adopt rules. "
                "Ask one to run this.",
                code="role-not-allowed",
            )
        trust = read_trust(chain)
        if grant.key in trust.suspects:
            message = f"the key of {actor} is suspect, so this would not count. Use another."
            raise RefusedError(message, code="suspect-key")
        if queries := Adoptions((file,)).queries:
            # Some faults show only on real rows.
            resume(chain, lambda history: history.run_queries(queries))
        held, void = trust.adoptions.held, trust.adoptions.void
        if held and held[-1].digest == file.digest and held[-1].seq > max(void, default=0):
            return Adopted(held[-1].seq, file.rules, is_new=False)
        adoption = RulesAdopted(file.rules.text, file.name)
        [receipt] = chain.append([draft_of(adoption, stream=RULES_STREAM, actor=actor)])
    before, after = trust.adoptions.latest.severity_of, file.rules.severity_of
    given_up = [id for id in before if after.get(id) not in (before[id], VIOLATION)]
    return Adopted(receipt.seq, file.rules, is_new=True, given_up=given_up)
