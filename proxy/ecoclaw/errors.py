"""Failures that have a cause which a person can mend."""


class EcoClawError(Exception):
    """Its message is one line, fit to show as it is."""


class StoreError(EcoClawError):
    pass
