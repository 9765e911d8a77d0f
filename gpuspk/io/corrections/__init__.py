"""What a person said about a result: `edits` applies it, `making` words it as edits, and `file` keeps it."""
