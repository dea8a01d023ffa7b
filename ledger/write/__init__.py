"""From a draft to a signed entry on disk."""
