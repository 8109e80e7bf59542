"""What the model is shown, decided without any I/O. Start at `plan.py`."""
