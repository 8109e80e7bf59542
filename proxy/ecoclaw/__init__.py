"""A proxy between an LLM agent and its model that makes long sessions cheap."""
