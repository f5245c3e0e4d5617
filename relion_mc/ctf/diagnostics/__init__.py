"""What is shown and measured of a fitted CTF, on the scales of CTFFIND and RELION."""
