import numpy as np
import pytest
from tensorflow import keras

from tfattnrec.callbacks import AverageWeights, KeepBest


def fit(callbacks, epochs, target):
    """The one weight rises by exactly 1 a step, for 8 steps an epoch."""
    model = keras.Sequential([keras.layers.Dense(1, use_bias=False, kernel_initializer="zeros")])
    model.compile(keras.optimizers.SGD(1.0), "mae")
    ones = np.ones((8, 1))
    history = model.fit(
        ones,
        1000 * ones,
        batch_size=1,
        epochs=epochs,
        validation_data=(ones, target * ones),
        callbacks=callbacks,
        verbose=0,
    )
    return model.get_weights()[0].item(), history.history["val_loss"]


def test_validation_sees_the_mean_and_training_goes_on_from_the_last_weights():
    weight, losses = fit([AverageWeights()], epochs=2, target=0)
    assert losses == pytest.approx([np.mean([5, 6, 7, 8]), np.mean([13, 14, 15, 16])])
    assert weight == pytest.approx(14.5)


@pytest.mark.parametrize(("epochs", "trained"), [(3, 3), (20, 4)])
def test_the_best_weights_are_kept_however_training_ends(epochs, trained):
    weight, losses = fit([KeepBest("val_loss", patience=2)], epochs, target=15)
    assert (weight, len(losses)) == (16, trained)


def test_a_metric_that_is_no_loss_needs_a_direction():
    for mode in (None, "auto"):
        with pytest.raises(ValueError, match='mode="max"'):
            KeepBest("val_auc", mode=mode)
    weight, _ = fit([KeepBest("val_loss", mode="max")], epochs=3, target=15)
    assert weight == 24
