"""From people's recordings to a bank, and from a bank to their embeddings."""
