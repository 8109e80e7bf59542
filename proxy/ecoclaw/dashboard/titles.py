"""The few words of a turn that are kept so that a person can tell its task from another."""

from ecoclaw_policies.transcript import Transcript

TITLE_CHARACTERS = 100


def openings(transcript: Transcript, first: int) -> tuple[tuple[int, str], ...]:
    """Where each turn from `first` on begins, and how."""
    found = []
    for span in map(transcript.span, range(first, len(transcript.turns))):
        asked = transcript.request(span)
        found.append((span.start, asked[:TITLE_CHARACTERS] + "…" * (len(asked) > TITLE_CHARACTERS)))
    return tuple(found)
