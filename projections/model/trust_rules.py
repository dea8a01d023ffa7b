"""The rules that hold in every stream."""

from loop_ledger.projections.model.problems import VIOLATION, Rule

BAD_VOUCH = Rule("trust.bad-vouch", VIOLATION)
REDACTED = Rule("trust.redacted", VIOLATION)
ROLE_NOT_ALLOWED = Rule("trust.role-not-allowed", VIOLATION)
SUSPECT_KEY = Rule("trust.suspect-key", VIOLATION)
SOURCE_CHANGED = Rule("import.source-changed", VIOLATION)
