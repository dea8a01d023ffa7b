"""A team's ledgers, read from a git remote. Each is judged alone, then with the rest."""
