"""What an export says about itself: its model, what its scores mean, and how to call it."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from tfattnrec import protocol
from tfattnrec.backend import tf
from tfattnrec.tasks import Recommender, get_task
from tfattnrec.tasks.task import Signature

MANIFEST_FILE = "assets.extra/tfattnrec.json"
MANIFEST_VERSION = 1


class Interface(NamedTuple):
    """What a caller sees of a signature."""

    inputs: Mapping[str, tf.TensorSpec]
    defaults: Mapping[str, tf.Tensor]
    outputs: Mapping[str, tf.Tensor | tf.TensorSpec]


# A batching server takes no call without an input, so there is one, whose value is not read.
_OWN = Interface(
    inputs={"row": tf.TensorSpec([None], tf.int32)},
    defaults={"row": [0]},
    outputs={"manifest": tf.TensorSpec([None], tf.string)},
)


def manifest(model: Recommender, interfaces: Mapping[str, Interface]) -> dict[str, Any]:
    interfaces = {**interfaces, protocol.MANIFEST_SIGNATURE: _OWN}
    own, sources = get_task(model.task_name).description(model)
    return {
        "version": MANIFEST_VERSION,
        "model": model.label(),
        "task": model.task_name,
        "options": model.options.model_dump(mode="json"),
        **own,
        "signatures": {name: _signature(each, sources) for name, each in interfaces.items()},
    }


def manifest_signature(describe: Callable[[], str]) -> Signature:
    """Answers with the manifest, since a server shows its clients no files."""
    return Signature(
        lambda request: {"manifest": tf.fill(tf.shape(request["row"]), describe())},
        _OWN.inputs,
        {name: tf.constant(value) for name, value in _OWN.defaults.items()},
        example={},
    )


def _signature(interface: Interface, sources: Mapping[str, dict[str, Any]]) -> dict[str, Any]:
    inputs = {}
    for name, spec in interface.inputs.items():
        inputs[name] = _tensor(spec) | {"required": name not in interface.defaults}
        if name in interface.defaults:
            inputs[name]["default"] = _default(interface.defaults[name])
        inputs[name] |= sources.get(name, {"column": None})
    outputs = {name: _tensor(output) for name, output in interface.outputs.items()}
    return {"inputs": inputs, "outputs": outputs}


def _tensor(spec: tf.Tensor | tf.TensorSpec) -> dict[str, Any]:
    return {"type": spec.dtype.name, "shape": spec.shape.as_list()}


def _default(tensor: tf.Tensor) -> str | int:
    """The one value that fills it. JSON has no NaN, so that is text."""
    value = np.ravel(tensor)[0]
    if isinstance(value, bytes):
        return value.decode()
    return int(value) if value == value else "NaN"
