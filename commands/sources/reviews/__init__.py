"""Reads a code review that a model wrote in Markdown. `reader.read_markdown` is the way in."""
