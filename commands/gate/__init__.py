"""The self-review gate: its two skills, and the import of research-runner chains."""
