"""What all our layers share."""

import inspect
from typing import Any

from tfattnrec.backend import keras


class Layer(keras.layers.Layer):
    """A layer that keeps each constructor argument in an attribute of the same name.

    An argument may be another layer, and may reach a base class through `**kwargs`.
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
            name: keras.layers.serialize(value) if isinstance(value, keras.layers.Layer) else value
            for name, value in arguments.items()
        }

    def get_build_config(self) -> None:
        """A loaded model builds its layers by calling them. One shape alone would not be enough."""

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Layer":
        return cls(
            **{
                name: keras.layers.deserialize(value) if isinstance(value, dict) else value
                for name, value in config.items()
            }
        )


def check_choice(name: str, value: Any, *choices: Any) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
