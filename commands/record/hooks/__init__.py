"""`ledger hook`: agents' own hooks record what they do.

A payload is parsed into a `HookMessage` (`payloads.py`), which gives `Observation`s
(`conversation.py`), which are signed and appended (`recorder.py`). `entry.py` hands that work to
the server if one is running, and `unserved.py` does it otherwise. What differs between hosts is in
`../hosts/`.
"""

# How long a hook waits, in seconds. Some hosts give the last hook only three in all.
PATIENCE = 1.0  # For the server, and again for the store.
GIT_SECONDS = 1.5
GUARD_SECONDS = 3.0
