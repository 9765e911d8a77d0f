"""Results against reference labels."""
