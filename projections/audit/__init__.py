"""Runs the rulebook over events: admission, the folds, the cross rules and waivers."""
