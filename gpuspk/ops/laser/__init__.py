"""Laser scans: background subtraction, and how well a body explains a scan."""
