"""Bounded views of a text."""


def clip(text: str, limit: int) -> str:
    """The head and tail of a text, about `limit` characters in all and safe to encode."""
    if len(text) > limit:
        text = f"{text[: limit * 2 // 3]} […] {text[-(limit // 3) :]}"
    return text.encode(errors="replace").decode()  # JSON can carry a lone surrogate
