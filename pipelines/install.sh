#!/usr/bin/env bash
# The steps that make Debian 13 into the pipeline's image. The Dockerfile runs them, and so does
# scripts/debian13.sh. Usage: install.sh dependencies cpu|gpu, and then install.sh package.
set -euo pipefail
cd "$(dirname "$0")/.."

prefix=/opt/tfattnrec
uv=/opt/uv/bin/uv
export DEBIAN_FRONTEND=noninteractive PIP_NO_CACHE_DIR=1 UV_NO_CACHE=1 UV_SYSTEM_CERTS=true

install() { $uv pip install --quiet --compile-bytecode --python $prefix "$@"; }

dependencies() {
  local compilers=(g++ python3-dev) # One of TFX's dependencies builds from source.
  apt-get update -qq
  apt-get install -qq --no-install-recommends ca-certificates python3 python3-venv "${compilers[@]}"
  python3 -m venv /opt/uv
  /opt/uv/bin/pip install --quiet uv==0.13.15
  $uv venv --quiet --clear --python /usr/bin/python3 $prefix
  install --requirements setup.py --extra tfx --constraints requirements/tfx-1.21.txt
  if [ "$1" = gpu ]; then
    install --no-deps --requirements requirements/cuda.txt
    printf '%s\n' $prefix/lib/python3*/site-packages/nvidia/*/lib >/etc/ld.so.conf.d/cuda.conf
    ldconfig
  fi
  apt-get purge -qq --autoremove "${compilers[@]}"
  apt-get clean
  rm -rf /var/lib/apt/lists/*
  id tfattnrec &>/dev/null || useradd --uid 1000 --create-home tfattnrec
}

package() {
  install --no-deps --reinstall .
  rm -rf build ./*.egg-info
}

case "$*" in
  "dependencies cpu" | "dependencies gpu" | package) "$@" ;;
  *) echo "usage: $0 dependencies cpu|gpu, or $0 package" >&2 && exit 2 ;;
esac
