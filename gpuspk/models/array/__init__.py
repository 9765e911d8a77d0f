"""What microphone arrays make of a meeting: beams, the places of mouths, and who talks."""
