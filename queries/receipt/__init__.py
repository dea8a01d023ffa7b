"""The one gate: what is known of a change, and whether anything holds it."""
