#!/usr/bin/env bash
# Builds flowlock, and shows its main job in a scratch copy of examples/workspace.
set -euo pipefail
cd "$(dirname "$0")/.."
. scripts/setup.sh
need_rust
cargo build --locked
built=$(realpath "${CARGO_TARGET_DIR:-target}/debug")
PATH=$built:$PATH

# Not /tmp, which in a container is often an overlay, and so cannot hold another's changes.
scratch=$(mktemp -d -p "$built")
trap 'rm -rf "$scratch"' EXIT
export FLOWLOCK_STATE=$scratch/state
cp -R examples/workspace "$scratch"
cd "$scratch/workspace"
echo "API_TOKEN=live-$RANDOM$RANDOM$RANDOM" > .env

# show EXIT-CODE EXPLANATION COMMAND
show() {
  local code=0
  printf '\n# %s\n$ %s\n' "$2" "$3"
  eval "$3" < /dev/null || code=$?
  [ "$code" = "$1" ] || { echo "It exited with $code, not $1. Try: $(command -v flowlock) doctor" >&2; exit 1; }
}

show 0 'Public output is released, even with a secret beside it.' 'flowlock run -- ls -A'
show 123 'The script may use .env, but what it prints from then on is withheld.' 'flowlock run -- ./check.sh'
show 0 'The retry gets .env.example in its place, so all of it is released.' 'flowlock run --above-ceiling mask -- ./check.sh'
show 0 'Each call is on record.' 'flowlock audit list'
