"""The job folder: names, one movie's files, the tables and resuming."""
