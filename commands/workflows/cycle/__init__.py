"""`ledger act`: the Act phase of the findings cycle. Start at `act.decide_cycle`."""
