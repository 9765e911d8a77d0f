"""Which segments of a recording are one voice."""
