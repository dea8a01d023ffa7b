"""The evidence gate: a CRITICAL or WARNING that shows no evidence is only an INFO."""

import re

from ledger.vocabulary.cycle import Reported
from loop_ledger.projections.cycle.policy import INFO

_EVIDENCE = re.compile(
    r"(?:output|error|command|result|observed|expected|actual|reproduction):"
    r"|steps to reproduce|stack trace|exit code|line [0-9]|:[0-9]|\$ |```"
).search
_HEDGE = re.compile(
    "might be|could potentially|appears to|seems like|may not|possibly|it is possible"
    "|there could be|it might|perhaps|conceivably|one could argue"
).search


def downgrade_reason(severity: str, text: str) -> str | None:
    """Why a finding with this text is downgraded, or None if it stands."""
    if severity == INFO or _EVIDENCE(text := text.lower()):
        return None
    return "hedge_without_evidence" if _HEDGE(text) else "no_evidence"


def reason_against(finding: Reported) -> str | None:
    """The gate, for a finding that was recorded as fields and has no text of its own."""
    parts = (finding.location, finding.description, finding.evidence, finding.fix)
    return downgrade_reason(finding.severity, "\n".join(filter(None, parts)))
