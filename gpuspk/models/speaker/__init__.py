"""Speaker embeddings, and the scores that compare them."""
