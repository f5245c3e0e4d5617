"""logfile.pdf."""
