"""Finding the motion: the search, the likelihood, the priors and the verdict."""
