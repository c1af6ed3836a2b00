"""What all our layers share."""

import inspect
from typing import Any

from tfattnrec.backend import keras


class Layer(keras.layers.Layer):
    """A layer that keeps each constructor argument in an attribute of the same name."""

    def get_config(self) -> dict[str, Any]:
        names = [
            parameter.name
            for parameter in inspect.signature(type(self).__init__).parameters.values()
            if parameter.name != "self" and parameter.kind is not parameter.VAR_KEYWORD
        ]
        common = {"name": self.name, "trainable": self.trainable, "dtype": self.dtype_policy.name}
        return common | {name: getattr(self, name) for name in names}
