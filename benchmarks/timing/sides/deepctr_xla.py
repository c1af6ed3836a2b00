"""DeepCTR compiled by XLA, which its fixed shapes allow. On some CPUs that is faster."""

import tensorflow as tf

from timing.cases import LEARNING_RATE
from timing.sides import deepctr


class Side(deepctr.Side):
    def compile(self) -> None:
        adam = tf.keras.optimizers.Adam(LEARNING_RATE)
        self.model.compile(adam, "binary_crossentropy", jit_compile=True)
