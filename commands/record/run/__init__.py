"""`ledger run`: wraps any command, and records it as a skill call."""
