"""python -m ecoclaw_estimator.fit FILES... [--output weights.json]"""

import argparse
import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from ecoclaw_estimator.fit import corpus, learn
from ecoclaw_estimator.fit.corpus import Recording
from ecoclaw_estimator.fit.score import Score, score
from ecoclaw_estimator.model import Weights

COLUMNS = ["File", "Precision", "Recall", "Follow-ups cut", "Mean steps late"]

Trial = tuple[str, Sequence[corpus.Session], Weights]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m ecoclaw_estimator.fit")
    parser.add_argument("files", nargs="+", type=Path, help="recorded runs, one JSON object a line")
    parser.add_argument("--output", type=Path, help="where to write the weights")
    options = parser.parse_args()
    try:
        recordings = [corpus.read(path) for path in options.files]
        found = [learn.examples(recording) for recording in recordings]
        weights = learn.fit([example for part in found for example in part])
        if options.output:
            options.output.write_text(json.dumps(weights, indent=2) + "\n", encoding="utf-8")
    except (OSError, ValueError) as error:
        parser.exit(1, f"Cannot fit: {error}\n")
    _report("Fitted sessions", [(r.name, r.fitted, weights) for r in recordings])
    _report("Held-out sessions", [(r.name, r.held_out, weights) for r in recordings])
    _report("Whole files, each left out of the fit", list(_left_out(recordings, found)))


def _left_out(
    recordings: Sequence[Recording], found: Sequence[list[learn.Example]]
) -> Iterator[Trial]:
    for recording, own in zip(recordings, found, strict=True):
        others = [example for part in found if part is not own for example in part]
        if learn.can_fit(others):
            yield recording.name, recording.held_out + recording.fitted, learn.fit(others)


def _report(title: str, trials: Sequence[Trial]) -> None:
    scores = [(name, score(sessions, weights)) for name, sessions, weights in trials]
    scores.append(("All", sum((part for _, part in scores), Score())))
    rows = [COLUMNS, ["---"] * len(COLUMNS), *([name, *part.row()] for name, part in scores)]
    print(f"{title}:\n", *(f"| {' | '.join(row)} |" for row in rows), "", sep="\n")


if __name__ == "__main__":
    main()
