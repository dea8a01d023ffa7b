"""ArcheFlow's `.archeflow/` folder: its reviews, logs and working files, and their import."""
