"""What an operator relies on: who may come in, limits, probes, metrics, logs and workers."""
