"""The default method for microphone arrays."""
