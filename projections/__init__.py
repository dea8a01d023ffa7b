"""Pure folds: events in, state and problems out. No files, clock, git or network."""
