"""Adam at a cost that follows the batch, not the size of the embedding tables."""

from collections.abc import Sequence
from typing import Any

from tfattnrec.backend import keras, serializable, tf


@serializable
class RowSparseAdam(keras.optimizers.Optimizer):
    """Adam that leaves alone the embedding rows, and their moments, that a batch did not touch.

    Keras' Adam decays the moments of every row and moves every row on every step. Where a batch
    touches all rows, and for all other weights, the two give the same result.
    """

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-7,
        name: str = "RowSparseAdam",
        **kwargs: Any,
    ) -> None:
        # Keras' default is a decay of 0, for which it still rewrites every table on every step.
        kwargs["weight_decay"] = kwargs.get("weight_decay") or None
        # The number of touched rows varies, and XLA would compile again for each.
        super().__init__(name=name, **{**kwargs, "jit_compile": False})
        self._learning_rate = self._build_learning_rate(learning_rate)
        self.beta_1, self.beta_2, self.epsilon = beta_1, beta_2, epsilon

    def build(self, var_list: Sequence[tf.Variable]) -> None:
        super().build(var_list)
        if getattr(self, "_built", False):
            return
        self._built = True
        self._means = [self.add_variable_from_reference(weight, "m") for weight in var_list]
        self._squares = [self.add_variable_from_reference(weight, "v") for weight in var_list]

    def update_step(self, gradient: tf.Tensor | tf.IndexedSlices, variable: tf.Variable) -> None:
        index = self._index_dict[self._var_key(variable)]
        means, squares = self._means[index], self._squares[index]
        rate, step, beta_1, beta_2, epsilon = (
            tf.cast(value, variable.dtype)
            for value in (
                self.learning_rate,
                self.iterations + 1,
                self.beta_1,
                self.beta_2,
                self.epsilon,
            )
        )
        if not isinstance(gradient, tf.IndexedSlices):
            tf.raw_ops.ResourceApplyAdam(
                var=variable.handle,
                m=means.handle,
                v=squares.handle,
                beta1_power=beta_1**step,
                beta2_power=beta_2**step,
                lr=rate,
                beta1=beta_1,
                beta2=beta_2,
                epsilon=epsilon,
                grad=gradient,
            )
            return
        rows, values = gradient.indices, gradient.values  # Keras has summed repeated rows.
        mean = beta_1 * tf.gather(means, rows) + (1 - beta_1) * values
        square = beta_2 * tf.gather(squares, rows) + (1 - beta_2) * tf.square(values)
        rate = rate * tf.sqrt(1 - beta_2**step) / (1 - beta_1**step)
        means.scatter_update(tf.IndexedSlices(mean, rows))
        squares.scatter_update(tf.IndexedSlices(square, rows))
        variable.scatter_sub(tf.IndexedSlices(rate * mean / (tf.sqrt(square) + epsilon), rows))

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "learning_rate": self._serialize_hyperparameter(self._learning_rate),
            "beta_1": self.beta_1,
            "beta_2": self.beta_2,
            "epsilon": self.epsilon,
        }
