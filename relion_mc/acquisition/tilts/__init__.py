"""Tilt series: from mdocs to RELION 5's tables, and from corrected tilts to stacks."""
