"""RELION's files: the STAR grammar, its labels and the motion record."""
