"""Learns the local estimator's weights from recorded runs. Needs the `fit` extra."""
