"""Movies with known motion, and the scores that judge a correction."""
