"""Who works on which movie: the leader, the followers, their workers and MPI."""
