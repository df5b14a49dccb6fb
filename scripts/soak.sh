#!/usr/bin/env bash
# soak.sh [--full] [--seed N] [SCENARIO...]: puts flowlock under load and faults. See docs/soak.md.
# FLOWLOCK names the binary. Without it, this builds one: for release if `--full` is given.
set -euo pipefail
cd "$(dirname "$0")/.."
. scripts/setup.sh
need python3:python3 perl:perl
if [ "$(id -u)" = 0 ]; then need bindfs:bindfs mkntfs:ntfs-3g chattr:e2fsprogs; fi

if [ -z "${FLOWLOCK:-}" ]; then
  need_rust
  case " $* " in
    *" --full "*) cargo build --locked --release --bin flowlock; FLOWLOCK=target/release/flowlock ;;
    *) cargo build --locked --bin flowlock; FLOWLOCK=target/debug/flowlock ;;
  esac
fi
exec python3 -B -m scripts.soak "$FLOWLOCK" "$@"
