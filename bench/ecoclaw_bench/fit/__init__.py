"""Learning the weights that the local estimator and the outlines ship with."""
