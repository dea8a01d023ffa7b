"""What can be checked away from the ledger: checkpoints, proofs and exports."""
