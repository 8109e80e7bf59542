"""Failures that end less than the whole run. An `EcoClawError` ends that, and it can be resumed."""


class ToolError(Exception):
    """The model is told, and may try again."""


class TaskError(Exception):
    """The task scores 0, and the next one starts."""
