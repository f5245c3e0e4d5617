"""One reader for each movie format, behind one interface."""
