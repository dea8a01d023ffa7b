"""`ledger review`: each step is a function of its arguments and an actor, and prints nothing."""
