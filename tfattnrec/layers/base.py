"""What all our layers share."""

import inspect
from typing import Any

from tfattnrec.backend import keras, tf


class Layer(keras.layers.Layer):
    """A layer that keeps each constructor argument in an attribute of the same name.

    An argument may reach a base class through `**kwargs`. It may be another layer, which is stored
    in the one form that all of Keras' file formats can read.
    """

    def get_config(self) -> dict[str, Any]:
        arguments = {
            parameter.name: getattr(self, parameter.name)
            for base in type(self).__mro__
            if issubclass(base, Layer) and "__init__" in vars(base)
            for parameter in inspect.signature(base.__init__).parameters.values()
            if parameter.name != "self" and parameter.kind is not parameter.VAR_KEYWORD
        }
        common = {"name": self.name, "trainable": self.trainable, "dtype": self.dtype_policy.name}
        return common | {
            name: keras.layers.serialize(value, use_legacy_format=True)
            if isinstance(value, keras.layers.Layer)
            else value
            for name, value in arguments.items()
        }

    def get_build_config(self) -> None:
        """A loaded model builds its layers by calling them. One shape alone would not be enough."""

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Layer":
        return cls(
            **{
                name: keras.layers.deserialize(value, use_legacy_format=True)
                if isinstance(value, dict)
                else value
                for name, value in config.items()
            }
        )


class SequenceLayer(Layer):
    """A layer whose output keeps the Keras mask of its first input, if that is a sequence."""

    def compute_mask(self, inputs: Any, mask: Any = None) -> tf.Tensor | None:
        first = tf.nest.flatten(mask)[0]
        return None if first is None or len(first.shape) < 2 else tf.cast(first, tf.bool)


def check_choice(name: str, value: Any, *choices: Any) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
