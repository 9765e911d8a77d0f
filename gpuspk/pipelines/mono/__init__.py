"""The default method for one microphone."""
