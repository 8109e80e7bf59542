"""Reduction of a tool result when it is first seen."""

from ecoclaw_policies.reducers.pipeline import Reduced, reduce

__all__ = ["Reduced", "reduce"]
