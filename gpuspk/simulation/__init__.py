"""Simulated rooms, voices and conversations, for training and for the demo."""
