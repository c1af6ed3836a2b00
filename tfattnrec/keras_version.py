"""TensorFlow Recommenders works only with Keras 2, which TensorFlow must be told to use."""

import os
import sys


def select_keras_2() -> None:
    """Make `tf.keras` mean Keras 2, without importing TensorFlow."""
    os.environ["TF_USE_LEGACY_KERAS"] = "1"
    tensorflow = sys.modules.get("tensorflow")
    if tensorflow and not tensorflow.keras.Model.__module__.startswith("tf_keras"):
        raise ImportError(
            "tfattnrec needs tf.keras to be Keras 2, but this process already uses Keras 3. "
            "Restart it and import tfattnrec before TensorFlow, or set the environment "
            "variable TF_USE_LEGACY_KERAS=1."
        )
