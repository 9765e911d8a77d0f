"""Many trials of the decision settings, on evidence that is gathered once."""
