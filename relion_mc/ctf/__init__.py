"""Estimates the contrast transfer function (CTF): arrays in, a fit out."""
