"""Reads a team's rules file, and holds the starter rules."""
