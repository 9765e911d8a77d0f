"""Speech recognition, for `identify --transcribe`."""
