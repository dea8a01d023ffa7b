"""The rules that hold in every stream."""

from loop_ledger.projections.model.problems import VIOLATION, Rule

BAD_VOUCH = Rule("trust.bad-vouch", VIOLATION)
"""With `--every-signature`: a signature is bad, and a later entry of the same key vouches for it.
"""
REDACTED = Rule("trust.redacted", VIOLATION)
"""An entry's data was erased. This is only a warning for a `session.*` event, or if no rule reads
that type.
"""
ROLE_NOT_ALLOWED = Rule("trust.role-not-allowed", VIOLATION)
"""The signer's role may not write that type, or `imported_from`. The event is ignored."""
SUSPECT_KEY = Rule("trust.suspect-key", VIOLATION)
"""An entry's key was revoked with a `since` at or before it, or was granted by such a key and no
human has waived that grant.
"""
SOURCE_CHANGED = Rule("import.source-changed", VIOLATION)
"""Something imported before was later found altered, cut short or signed by another key."""
