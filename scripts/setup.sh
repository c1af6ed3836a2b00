#!/usr/bin/env bash
# Builds .venv from the lock of the newest TFX that this machine can run.
set -euo pipefail
cd "$(dirname "$0")/.."

say() { echo "setup: $*" >&2; }
fail() { say "$*"; exit 1; }
have() { command -v "$1" >/dev/null; }

[ "$(uname -sm)" = "Linux x86_64" ] ||
  fail "TFX needs Linux on x86-64. Use such a machine or container, or run 'pip install .' for everything but the pipeline."
have "${CXX:-g++}" ||
  fail "one of TFX's dependencies builds from source. Install a C++ compiler (apt install g++)."

uv=.tools/uv/bin/uv
if [ ! -x $uv ]; then
  python3 -m venv .tools/uv ||
    fail "install Python 3 with its venv module (apt install python3-venv)."
  .tools/uv/bin/pip install --quiet uv==0.13.15
fi
export UV_SYSTEM_CERTS=true UV_PYTHON_INSTALL_DIR=$PWD/.tools/python

# Prints the first argument that is Python $1 and has the headers that building from source needs.
first_usable() {
  local version=$1 python
  shift
  for python in "$@"; do
    "$python" - "$version" 2>/dev/null <<'PYTHON' && return
import os, sys, sysconfig
assert "%d.%d" % sys.version_info[:2] == sys.argv[1]
assert os.path.exists(os.path.join(sysconfig.get_path("include"), "Python.h"))
print(os.path.realpath(sys.executable))  # Not the link in an active .venv, which is about to go.
PYTHON
  done
  return 1
}

find_python() {
  first_usable "$1" "python$1" /usr/bin/"python$1" \
    "${PYENV_ROOT:-$HOME/.pyenv}/versions/$1".*/bin/python \
    .tools/python/*"$1"*/bin/python
}

get_python() {
  say "getting Python $1"
  for conda in micromamba mamba conda; do
    have $conda && $conda create --yes --quiet --override-channels --channel conda-forge \
      --prefix "$PWD/.tools/python/conda-$1" "python=$1" >&2 && return
  done
  $uv python install --no-bin "$1" >&2
}

python_for() { find_python "$1" || { get_python "$1" && find_python "$1"; }; }

glibc=$(getconf GNU_LIBC_VERSION | cut -d' ' -f2)
if printf '2.39\n%s\n' "$glibc" | sort --version-sort --check=quiet && python=$(python_for 3.13); then
  tfx=1.21
elif python=$(python_for 3.10); then
  tfx=1.16
else
  fail "install Python 3.10 with its headers (for example 'pyenv install 3.10'), then run this again. With glibc 2.39 or later (here: $glibc), Python 3.13 will do too."
fi

say "installing TFX $tfx on $python (about 3 GB)"
$uv venv --quiet --clear --python "$python" .venv
$uv pip sync --quiet --compile-bytecode --python .venv "requirements/tfx-$tfx.txt"
$uv pip install --quiet --no-deps --python .venv --editable .
