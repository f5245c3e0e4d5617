"""What a job is given: movie lists, wildcards, optics, tilt series, and watching them grow."""
