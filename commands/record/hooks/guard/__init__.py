"""`ledger hook HOST --guard`: denies calls and sends agents back, and never blocks by failing."""
