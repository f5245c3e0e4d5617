"""Gain, dark level, defects, the pattern learned from a collection, and the copies that polishing reads."""
