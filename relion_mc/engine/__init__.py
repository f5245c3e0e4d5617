"""One movie on one device, and the pipeline that overlaps successive movies."""
