#!/usr/bin/env bash
# Installs the package without extras in .tools, and runs the core tests there.
# Usage: core_tests.sh PYTHON-END [PYTEST_ARGUMENT]..., as in 3.12-oldest or 3.13-newest.
# The oldest end has the lowest version of each dependency that setup.py allows and that has a wheel.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/pythons.sh

case ${1:-} in
  3.*-oldest) resolution=lowest-direct ;;
  3.*-newest) resolution=highest ;;
  *) fail "name a Python and an end, as in 3.12-oldest or 3.13-newest." ;;
esac
get_uv
python=$(python_for "${1%-*}") || fail "install Python ${1%-*} with its headers."
venv=.tools/core-$1
shift

install="$uv pip install --quiet --compile-bytecode --python $venv"
$uv venv --quiet --clear --python "$python" "$venv"
$install --resolution $resolution --requirements setup.py \
  --only-binary grpcio,matplotlib,numpy,pandas,pyarrow,pyyaml,scikit-learn,scipy
$install --no-deps --editable .
$install hypothesis pytest pytest-xdist
$uv pip list --quiet --python "$venv" | grep -E '^(tensorflow|numpy|pandas|pyarrow) '

# One model of each family takes the contract. The reports' and the deployment's tests need tools.
"$venv/bin/pytest" -m "not slow and not export_is_slow" \
  --ignore tests/report/test_reports.py --ignore tests/serving/test_deployment.py "$@"
