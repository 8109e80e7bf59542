"""Coverage-guided fuzzing of our own parsers. It needs atheris, and is no part of `make test`.

    .uv/bin/uv pip install --python .venv atheris
    PYTHONPATH=tests .venv/bin/python -m fuzz chat-reply -max_total_time=60

Arguments after the target are libFuzzer's. It stops at the first fault and writes its input to a
`crash-*` file. Once the fault is mended, keep the input in `tests/proxy/test_fuzz_findings.py`.
"""

import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["ecoclaw", "ecoclaw_policies"]):
    from fuzz.targets import TARGETS

from fuzz.mutation import grafted


def mutate(data, most, seed):
    """Changing bytes rarely leaves JSON valid, so most changes are made to its tree."""
    changed = grafted(data, seed) if seed % 4 else None
    return changed if changed and len(changed) <= most else atheris.Mutate(data, most)


if len(sys.argv) < 2 or sys.argv[1] not in TARGETS:
    sys.exit(f"name a target: {', '.join(TARGETS)}")
target, seeds = TARGETS[sys.argv[1]]
corpus = Path(tempfile.mkdtemp(prefix="ecoclaw-fuzz-"))
for number, seed in enumerate(seeds):
    (corpus / str(number)).write_bytes(seed)
arguments = [sys.argv[0], "-timeout=10", "-max_len=8192", *sys.argv[2:], str(corpus)]
atheris.Setup(arguments, lambda data: target(data), custom_mutator=mutate)
atheris.Fuzz()
