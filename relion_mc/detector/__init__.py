"""Gain, defects and their orientation, and the copies of them that polishing reads."""
