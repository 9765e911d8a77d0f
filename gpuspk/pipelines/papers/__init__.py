"""The two papers as printed: `method=paper`."""
