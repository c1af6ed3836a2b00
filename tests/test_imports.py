import os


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
    assert "This needs tfattnrec[tfx" in result.stderr
