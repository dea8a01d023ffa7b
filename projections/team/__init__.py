"""A team's own rules: the file, its adoptions, and what they make of a session."""
