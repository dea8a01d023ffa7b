"""One ledger of a team, as its view shows it."""

import os
from functools import cached_property
from typing import Any

import msgspec

from ledger.errors import BrokenChainError, RefusedError, UnsupportedError
from ledger.evidence import anchors
from ledger.evidence.checkpoints import parse_checkpoint
from ledger.evidence.cosignatures import parse_age, require_witnessed
from ledger.evidence.policy import Policy
from ledger.evidence.views.layout import Files
from ledger.evidence.views.manifest import Manifest, bad_view
from ledger.evidence.views.reading import View, bad_brief, briefs_in
from ledger.format.trust import Trust
from ledger.verify.whole import Collect, Verified
from loop_ledger.projections.audit.admission import TrustFacts
from loop_ledger.projections.audit.judgement import Judgement
from loop_ledger.projections.audit.replay import Replay, count_unjudged
from loop_ledger.projections.audit.streams import StreamAudit, audited_with
from loop_ledger.projections.audit.withheld import QUERIED, Remainder, Shown, completed, queried_in
from loop_ledger.projections.cross import deadlines
from loop_ledger.projections.team.adoptions import Adoptions, Trial
from loop_ledger.queries.audit.history import History
from loop_ledger.queries.audit.integrity import Checks, Integrity
from loop_ledger.queries.git.transport import Carrier, CommitFiles
from loop_ledger.queries.remote.roster import Member
from loop_ledger.queries.remote.trials import is_briefed, needs_withheld

_decode_remainder = msgspec.json.Decoder(Remainder).decode


class MemberHistory(History):
    """A view that fails any check shows nothing: what is withheld cannot be judged in part."""

    def __init__(
        self,
        member: Member,
        carrier: Carrier,
        commit: str | None,
        checks: Checks,
        trial: Trial | None,
    ) -> None:
        self.member, self._trial = member, trial
        self.is_untried = False  # It withholds what the file that is tried would judge.
        self._judgement = Judgement([], "")
        self.manifest: Manifest | None = None
        self._listed: dict[str, list[tuple[str, dict[str, Any]]]] = {}
        self._shown = Shown()
        self._audits: list[StreamAudit] = []
        self.verified = Verified(size=0, head=None, trust=Trust())
        self.integrity = Integrity(self.verified, msgspec.structs.replace(checks, root=member.root))
        try:
            if commit is None:
                raise BrokenChainError(
                    f"{carrier.remote.label} has no {member.ref}. Run `ledger push` on that "
                    "machine, or take its line out of the team file.",
                    code="absent",
                )
            self._read(CommitFiles(carrier, commit), carrier.remote.address)
        except (BrokenChainError, UnsupportedError, RefusedError) as error:
            self.verified = Verified(size=0, head=None, trust=Trust(), error=error)
            self.manifest, self._listed, self._shown, self._audits = None, {}, Shown(), []
            self._judgement = Judgement([], "")
        self.integrity.verified = self.verified

    @cached_property
    def replay(self) -> Replay:
        stream, judgement = self.integrity.checks.stream, self._judgement
        audits = [a for a in self._audits if stream is None or a.stream == audited_with(stream)]
        problems = [problem for audit in audits for problem in judgement.problems_of(audit.stream)]
        unjudged = (item for audit in audits for item in judgement.unjudged_in(audit.stream))
        return Replay(self.verified, audits, problems, count_unjudged(unjudged), judgement)

    @property
    def withheld_types(self) -> set[str]:
        return self._shown.withheld_types

    @property
    def withheld(self) -> int:
        return sum(tally.withheld for tally in self._shown.streams.values())

    def listed_in_briefs(self, workflow: str) -> list[dict[str, Any]]:
        """The items of `replay --json` whose data is withheld."""
        stream = self.integrity.checks.stream
        return [item for name, item in self._listed.get(workflow, ()) if stream in (None, name)]

    def not_checked(self) -> list[str]:
        return self.replay.not_checked

    def read_again(self, collect: Collect, seqs: set[int] | None = None) -> Verified:
        """Every entry, with empty data where that is withheld."""
        return self._view.verify(collect)

    def _read(self, files: Files, address: str) -> None:
        memory = anchors.HeadMemory(os.path.join(os.sep, address, self.member.root))
        known = memory.recall()
        self._view = View(files)
        verified = self.verified = self._view.verify(self._shown.take)
        if verified.size:
            anchors.check_root(verified, self.member.root)
        verified.require_intact()
        manifest = self.manifest = self._view.manifest_of(verified)
        if hidden := self._shown.hidden:
            header = hidden.header
            fault = f"it withholds the {header.type} of {header.stream} at entry {header.seq}"
            raise bad_view(fault, "hidden-data")
        self._fold(briefs_in(files, manifest), manifest)
        if known:
            _check_known_head(verified, known, memory.path)
        if isinstance(policy := self.integrity.checks.policy, Policy):
            self._check_witnesses(manifest, policy)
        memory.remember(verified)

    def _fold(self, briefs: list[bytes], manifest: Manifest) -> None:
        trust = self._shown.trust_facts(self.verified.trust)
        if manifest.key in trust.suspects:
            raise bad_view("its manifest is signed by a suspect key")
        is_tried = self._settle_trial(trust.adoptions)
        trust.adoptions = trust.adoptions.trying(self._trial)
        queries, queried = trust.adoptions.queries, []
        try:
            decoded = sorted(map(_decode_remainder, briefs), key=lambda each: each.tried)
            remainders = {each.stream: each for each in decoded if is_tried or not each.tried}
            self._audits = [self._audit(name, trust, remainders) for name in self._shown.streams]
            if self.withheld and any(query.adopted_at for query in queries):
                remainder = _remainder(remainders, QUERIED, manifest.head)
                self.is_untried |= is_tried and not remainder.tried
                queried = queried_in(remainder)
                queries = [query for query in queries if not (query.adopted_at or is_tried)]
        except msgspec.ValidationError as error:
            message = f"a brief cannot be read ({error}). Use the release of ledger that pushed it."
            raise UnsupportedError(message) from None
        except (ValueError, RecursionError) as error:
            raise bad_brief(f"a brief is refused: {error}") from None
        if queries:
            queried += self._run_queries(queries, None)
        clock = max((audit.clock or "" for audit in self._audits), default="")
        present = deadlines.present(clock, self._shown.last_recorded)
        self._judgement = Judgement(self._audits, present, trust.adoptions, queried)

    def _settle_trial(self, adopted: Adoptions) -> bool:
        """Whether the briefs answer for the file that is tried. If nothing can, it is dropped."""
        if self._trial is None or not needs_withheld(self._trial, adopted, self.withheld_types):
            return False
        self.is_untried = not is_briefed(self._trial, adopted)
        self._trial = None if self.is_untried else Trial(self._trial.file, adds=True)
        return not self.is_untried

    def _audit(self, name: str, trust: TrustFacts, remainders: dict[str, Remainder]) -> StreamAudit:
        audit, tally = self._shown.audit(name, trust), self._shown.streams[name]
        if not tally.withheld:
            return audit
        remainder = _remainder(remainders, name, tally.head)
        for workflow, item in remainder.listed.items():
            self._listed.setdefault(workflow, []).append((name, item))
        return completed(audit, remainder, trust.adoptions)

    def _check_witnesses(self, manifest: Manifest, policy: Policy) -> None:
        try:
            checkpoint = parse_checkpoint(manifest.checkpoint)
        except ValueError:
            raise bad_view("its checkpoint cannot be read") from None
        anchors.check_checkpoint(self.verified, checkpoint)
        if checkpoint.size != self.verified.size:
            raise bad_view("its checkpoint does not cover all of it")
        age = self.integrity.checks.max_age
        self.integrity.checkpoint_size = checkpoint.size
        try:
            seen = require_witnessed(checkpoint, policy, None if age is None else parse_age(age))
        except BrokenChainError as error:
            error.message = error.message.replace("ledger checkpoint", "ledger push")
            raise
        self.integrity.witnessed_at = seen


def _remainder(remainders: dict[str, Remainder], stream: str, head: str) -> Remainder:
    if (found := remainders.get(stream)) is None or found.head != head:
        raise bad_brief(f"it has no brief for {stream or 'the SQL rules'} as things now stand")
    return found


def _check_known_head(verified: Verified, known: anchors.KnownHead, path: str) -> None:
    if verified.hash_at(known.size) != known.head:
        code = "rolled-back" if known.size > verified.size else "rewritten"
        raise BrokenChainError(
            f"its ref was rewritten: it no longer holds the {known.size} entries that were read "
            f"here before. A new `ledger push` mends that; to accept it instead, delete {path}.",
            code=code,
        )
