"""The verified, judged history. Every command that reads one gets it here."""
