"""The transcripts that agent hosts keep, read as the events that hooks would have recorded."""
