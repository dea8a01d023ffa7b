"""Reads the reviews, logs and working files in ArcheFlow's `.archeflow/` folder."""
