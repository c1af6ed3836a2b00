#!/usr/bin/env bash
# Installs in .tools what the slow tests check our files and servers with, and what builds the manual.
# Usage: tools.sh [programs] [kfp] [docs]. The default is the first two.
set -euo pipefail
cd "$(dirname "$0")/.."

programs() {
  for conda in micromamba mamba conda ""; do command -v "$conda" >/dev/null && break; done
  if [ -n "$conda" ]; then
    rm -rf .tools/programs
    $conda create --yes --quiet --override-channels --channel conda-forge \
      --prefix "$PWD/.tools/programs" docker-compose grpcurl kubernetes-client "libtensorflow=*=cpu*"
  else
    echo "tools: without micromamba or conda, tests of programs that are not on PATH are skipped." >&2
  fi
}

apart() {
  export UV_SYSTEM_CERTS=true
  .tools/uv/bin/uv venv --quiet --clear --python "$(realpath .venv/bin/python)" ".tools/$1"
  .tools/uv/bin/uv pip sync --quiet --compile-bytecode --python ".tools/$1" "requirements/$1.txt"
}

# The kfp that TFX 1.16 allows is too old to have a local runner.
kfp() { apart kfp; }

docs() { apart docs; }

[ $# -gt 0 ] || set -- programs kfp
for tool in "$@"; do
  case $tool in
    programs | kfp | docs) $tool ;;
    *) echo "usage: $0 [programs] [kfp] [docs]" >&2 && exit 2 ;;
  esac
done
