#!/usr/bin/env bash
# Installs in .tools what the slow tests check our files and servers with.
# Usage: tools.sh [programs] [kfp]. The default is both.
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

# The kfp that TFX 1.16 allows is too old to have a local runner.
kfp() {
  export UV_SYSTEM_CERTS=true
  .tools/uv/bin/uv venv --quiet --clear --python "$(realpath .venv/bin/python)" .tools/kfp
  .tools/uv/bin/uv pip sync --quiet --compile-bytecode --python .tools/kfp requirements/kfp.txt
}

[ $# -gt 0 ] || set -- programs kfp
for tool in "$@"; do
  case $tool in
    programs | kfp) $tool ;;
    *) echo "usage: $0 [programs] [kfp]" >&2 && exit 2 ;;
  esac
done
