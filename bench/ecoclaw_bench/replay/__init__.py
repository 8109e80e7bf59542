"""Recorded sessions, sent again through each arm to a model that gives the recorded replies."""
