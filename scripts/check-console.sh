#!/usr/bin/env bash
# check-console.sh [BINARY]: drives the console in headless Chromium.
# Screenshots go to target/console/, and docs/console.png is one of them.
set -euo pipefail
cd "$(dirname "$0")/.."
. scripts/setup.sh
need chromium:chromium curl:curl python3:python3

tools=target/browser
pins=integration/console/requirements.txt
if ! cmp -s "$pins" "$tools/pins"; then
  python3 -m venv "$tools"
  "$tools/bin/pip" install --quiet --disable-pip-version-check -r "$pins"
  cp "$pins" "$tools/pins"
fi

FLOWLOCK=$(realpath "${1:-target/debug/flowlock}") SCREENSHOTS=$PWD/target/console \
  "$tools/bin/python" -m unittest discover --start-directory integration/console "${@:2}"
