"""Timers, traces, progress and the PDF report."""
