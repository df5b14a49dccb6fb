#!/usr/bin/env bash
# Sourced by the other scripts: installs what is missing, and puts Cargo on the PATH.

as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# need PROGRAM:PACKAGE... installs the Debian package of each program that is absent.
need() {
  local pair missing=()
  for pair in "$@"; do
    command -v "${pair%%:*}" > /dev/null || missing+=("${pair#*:}")
  done
  [ ${#missing[@]} = 0 ] && return
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}" > /dev/null
}

need_rust() {
  need cc:build-essential git:git
  PATH="$PATH:${CARGO_HOME:-$HOME/.cargo}/bin"
  command -v cargo > /dev/null && return
  need curl:curl update-ca-certificates:ca-certificates
  curl --proto '=https' -sSf https://sh.rustup.rs | sh -s -- -y --no-modify-path
}
