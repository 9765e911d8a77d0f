"""Meeting files and what they name: arrays, laser scans, tracks and seats."""
