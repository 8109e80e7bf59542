"""A proxy between an LLM agent and its model that makes long sessions cheap."""

from typing import TYPE_CHECKING

from ecoclaw.errors import EcoClawError

__all__ = ["EcoClaw", "EcoClawError"]

if TYPE_CHECKING:
    from ecoclaw.embedded import EcoClaw
else:

    def __getattr__(name: str) -> object:
        """The engine is imported only by those who use it."""
        if name != "EcoClaw":
            raise AttributeError(f"module 'ecoclaw' has no attribute {name!r}")
        from ecoclaw.embedded import EcoClaw

        return EcoClaw
