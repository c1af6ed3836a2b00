#!/usr/bin/env bash
# Installs in .tools the programs that the slow tests check our files and servers with.
set -euo pipefail
cd "$(dirname "$0")/.."

for conda in micromamba mamba conda ""; do command -v "$conda" >/dev/null && break; done
if [ -n "$conda" ]; then
  rm -rf .tools/programs
  $conda create --yes --quiet --override-channels --channel conda-forge \
    --prefix "$PWD/.tools/programs" docker-compose grpcurl kubernetes-client "libtensorflow=*=cpu*"
else
  echo "tools: without micromamba or conda, tests of programs that are not on PATH are skipped." >&2
fi
