"""Choosing the micrographs to keep: by limits that the user sets, and against the collection itself."""
