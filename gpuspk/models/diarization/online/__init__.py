"""Diarization from past audio and less than a second ahead. Its steps are small, and run on the CPU."""
