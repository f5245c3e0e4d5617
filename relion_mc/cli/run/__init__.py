"""`relion_mc run`: from a microscope's folder to a RELION project with corrected, CTF-fitted micrographs."""

from relion_mc.cli.run.command import main

__all__ = ["main"]
