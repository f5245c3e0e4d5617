"""Motion estimation and correction: arrays in, arrays out."""
