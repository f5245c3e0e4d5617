"""One reader for each kind of file in which a microscope describes its movies."""
