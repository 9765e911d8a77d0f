"""Transcripts: find them, put names on them, and write them to be read. Nothing here imports torch."""
