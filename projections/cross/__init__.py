"""Rules over several streams. They read facts, and never events."""
