#!/usr/bin/env bash
# Builds .venv from the lock of the newest TFX that this machine can run.
set -euo pipefail
cd "$(dirname "$0")/.."

source scripts/pythons.sh

[ "$(uname -sm)" = "Linux x86_64" ] ||
  fail "TFX needs Linux on x86-64. Use such a machine or container, or run 'pip install .' for everything but the pipeline."
have "${CXX:-g++}" ||
  fail "one of TFX's dependencies builds from source. Install a C++ compiler (apt install g++)."

get_uv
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
