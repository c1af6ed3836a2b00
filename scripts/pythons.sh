# Sourced from the top of the checkout. After `get_uv`, `$uv` runs and `python_for VERSION` finds or gets a Python.

say() { echo "setup: $*" >&2; }
fail() { say "$*"; exit 1; }
have() { command -v "$1" >/dev/null; }

uv=.tools/uv/bin/uv
get_uv() {
  [ ! -x $uv ] || return 0
  python3 -m venv .tools/uv ||
    fail "install Python 3 with its venv module (apt install python3-venv)."
  .tools/uv/bin/pip install --quiet uv==0.13.15
}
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
