"""Transcripts that another program made."""
