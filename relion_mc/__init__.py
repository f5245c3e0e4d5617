"""Motion correction of cryo-EM movies, with RELION's flags and files."""
