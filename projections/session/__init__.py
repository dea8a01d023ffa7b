"""What agents did in their sessions, and what they said of it."""
