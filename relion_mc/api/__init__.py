"""What Python users call. `relion_mc/__init__.py` lists the public names."""

from relion_mc.api.corrector import Corrector, apply_motion, correct
from relion_mc.api.readers import read_gain, read_motion, read_movie, read_tables

__all__ = ["Corrector", "apply_motion", "correct", "read_gain", "read_motion", "read_movie", "read_tables"]
