#!/usr/bin/env bash
# test-install.sh [package] [git]: installs flowlock from `cargo package`'s output and from a git
# URL of the last commit, deletes the source, and uses each from another directory.
set -euo pipefail
cd "$(dirname "$0")/.."
. scripts/setup.sh
need_rust
need man:man-db systemd-analyze:systemd

checkout=$PWD
target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# The dependencies are those of the checkout's debug build. flowlock itself gets a profile that
# differs, so that Cargo cannot take one build of it for the other.
install() {
  cargo install --quiet --debug --locked --target-dir "$target" --root "$scratch/$way" \
    --config profile.dev.package.flowlock.debug-assertions=false \
    --config profile.dev.package.flowlock.incremental=false "$@"
}

install_package() {
  cargo package --quiet --locked --no-verify --allow-dirty
  local id
  id=$(cargo pkgid)
  mkdir "$scratch/source"
  tar --touch --strip-components 1 -C "$scratch/source" -xf "$target/package/flowlock-${id##*[#@]}.crate"
  install --path "$scratch/source"
}

install_git() {
  git init --quiet --bare --initial-branch main "$scratch/source"
  git -C "$scratch/source" fetch --quiet --update-shallow "$checkout" HEAD:main
  install --git "file://$scratch/source" flowlock
}

# expect CODE TEXT CMD...: CMD must exit with CODE, and print TEXT somewhere.
expect() {
  local code=0 printed
  printed=$("${@:3}" 2>&1 < /dev/null) || code=$?
  [[ $code = "$1" && $printed = *"$2"* && $printed != *s3cret* ]] && return
  printf '%s: %s exited with %s and printed:\n%s\n' "$way" "${*:3}" "$code" "$printed" >&2
  exit 1
}

use() (
  export HOME=$scratch/$way/home PATH=$scratch/$way/bin:/usr/local/bin:/usr/bin:/bin
  export XDG_RUNTIME_DIR=$HOME/run
  unset XDG_STATE_HOME FLOWLOCK_STATE
  mkdir -p "$HOME/project" "$XDG_RUNTIME_DIR"
  cd "$HOME/project"
  echo KEY=s3cret > .env
  echo KEY=example > .env.example

  expect 0 hello flowlock run -- sh -c 'echo hello | tee made'
  expect 0 hello cat made
  expect 123 'withheld' flowlock run -- sh -c 'tee leak < .env'
  expect 1 '' test -e leak
  expect 0 KEY=example flowlock run --policy node -- cat .env
  echo 'import { pattern } from "commonfabric"; export default pattern(() => ({ n: 6 * 7 }));' > p.ts
  expect 0 '{"n":42}' flowlock pattern p.ts
  printf 'def pattern():\n    return {"n": 6 * 7}\n' > p.py
  expect 0 '{"n":42}' flowlock pattern p.py
  expect 0 runsc flowlock runtime list
  expect 0 '' flowlock audit verify

  expect 0 above-ceiling flowlock completions zsh
  export MANPATH=$HOME/man
  flowlock man --out "$MANPATH/man1"
  expect 0 '' man -w flowlock-run
  flowlock systemd-unit --policy node > "$HOME/flowlock.service"
  expect 0 '' systemd-analyze verify --user --man=no "$HOME/flowlock.service"
)

[ $# -gt 0 ] || set -- package git
for way in "$@"; do
  "install_$way"
  rm -rf "$scratch/source"
  use
  echo "The install from $way works"
done
