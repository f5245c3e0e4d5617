"""Timers, and the reports and traces made from them."""
