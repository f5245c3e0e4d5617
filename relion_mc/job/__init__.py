"""Many movies: the plan, overlapped stages, MPI, resuming, markers and watching."""
