"""Answers questions: SQL, the reports, the audit page and the Parquet export."""
