"""Bytes on disk to arrays and records, and back. RELION's names and flips live only here."""
