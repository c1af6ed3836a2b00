import os
import subprocess
from pathlib import Path

import pytest


def clean_environment():
    return {key: value for key, value in os.environ.items() if key != "TF_USE_LEGACY_KERAS"}


def test_importing_and_help_load_nothing_heavy(python):
    code = (
        "import sys, tfattnrec.cli\n"
        "for line in ('--help', 'train --help', 'pipeline run --help'):\n"
        "    tfattnrec.cli.main(line.split(), standalone_mode=False)\n"
        "print('loaded:', sorted({'tensorflow', 'pandas', 'tfx'} & sys.modules.keys()))"
    )
    result = python("-c", code)
    assert "--item-feature" in result.stdout
    assert result.stdout.endswith("loaded: []\n")
    assert result.stderr == ""


def test_importing_tensorflow_first_is_fine(python):
    code = (
        "import sys, tensorflow as tf, tfattnrec as ta, tfattnrec.serving\n"
        "print('tfattnrec.models' in sys.modules, issubclass(ta.models.DIN, tf.keras.Model))"
    )
    assert python("-c", code, env=clean_environment()).stdout == "False True\n"


def test_it_is_too_late_once_keras_3_is_in_use(python):
    result = python(
        "-c", "import tensorflow as tf; tf.keras.Model; import tfattnrec", env=clean_environment()
    )
    assert "ImportError: tfattnrec needs tf.keras to be Keras 2" in result.stderr
    assert "TF_USE_LEGACY_KERAS=1" in result.stderr


def test_a_missing_extra_is_named(python):
    code = "import sys; sys.modules['tfx'] = None; from tfattnrec.cli import main; main(['demo'])"
    result = python("-c", code)
    assert result.returncode == 2
    assert 'pip install ".[tfx]"' in result.stderr


@pytest.mark.slow
@pytest.mark.parametrize("version", ["3.10", "3.11", "3.12", "3.13"])
def test_the_plain_install_resolves_on_each_python(version):
    """It asks the package index, as an install would."""
    repository = Path(__file__).parents[1]
    if not (uv := repository / ".tools/uv/bin/uv").exists():
        pytest.skip("uv is not installed. Run `make tools`.")
    command = [
        uv,
        "pip",
        "compile",
        "setup.py",
        "--python-version",
        version,
        "--no-python-downloads",
    ]
    result = subprocess.run(command, cwd=repository, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "tensorflow==" in result.stdout
