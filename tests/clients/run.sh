#!/bin/sh
# Installs the real clients and tests them where there is no network but loopback.
# Needs Linux, npm, unshare and ip. Set CLIENTS to a folder to keep them from one run to the next.
set -eu
cd "$(dirname "$0")/../.."
if [ -z "${CLIENTS:-}" ]; then
    CLIENTS=$(mktemp -d)
    trap 'rm -rf "$CLIENTS"' EXIT
fi
export CLIENTS
pins="tests/clients/package.json tests/clients/requirements.txt"

if ! cat $pins | cmp -s - "$CLIENTS/installed"; then
    mkdir -p "$CLIENTS"
    cp $pins "$CLIENTS"
    .uv/bin/uv venv --quiet --allow-existing --python .venv/bin/python "$CLIENTS/python"
    .uv/bin/uv pip install --quiet --compile-bytecode --python "$CLIENTS/python" \
        --requirements "$CLIENTS/requirements.txt"
    (
        cd "$CLIENTS"
        npm install --no-audit --no-fund --ignore-scripts --loglevel=error
        # These scripts only put a binary in place. Node comes first: OpenClaw needs version 24.
        npm rebuild node
        npm rebuild @anthropic-ai/claude-code opencode-ai openclaw
    )
    cat $pins > "$CLIENTS/installed"
fi

unshare --net --map-root-user sh -c 'ip link set lo up && exec "$@"' sh \
    .venv/bin/pytest tests/clients "$@"
