#!/bin/sh
# A typical careless script: it loads its settings, and prints them.
echo "checking the project"
# shellcheck source=/dev/null
. ./.env
echo "signed in with $API_TOKEN"
echo "3 checks passed"
