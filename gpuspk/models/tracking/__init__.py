"""The people tracker: particle filters, and the linking of their tracklets."""
