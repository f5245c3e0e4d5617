"""The parts of a simulated exposure: the beam, the specimen with what lies on it, and the detector."""
