"""When someone talks, and how many at once."""
