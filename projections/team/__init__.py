"""Applies a team's own rules: reads the file, follows its adoptions, and judges sessions by it."""
