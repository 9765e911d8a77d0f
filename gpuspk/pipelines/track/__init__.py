"""Where people are, from seats, tracks or lasers."""
