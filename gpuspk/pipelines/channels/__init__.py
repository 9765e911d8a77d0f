"""A channel per person."""
