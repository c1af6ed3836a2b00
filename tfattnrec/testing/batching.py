"""What TensorFlow Serving does to requests under `--enable_batching`, stated again for tests.

It follows the server's batching session with `pad_variable_length_inputs` set.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tfattnrec.backend import tf
from tfattnrec.serving.servable import Servable
from tfattnrec.testing.checks import assert_same
from tfattnrec.testing.subject import answer

Arrays = dict[str, np.ndarray]


def answer_together(
    servable: Servable, signature: str, requests: Sequence[Mapping[str, Any]], filler: int = 0
) -> list[Arrays]:
    """Each request's outputs from one batch. `allowed_batch_sizes` adds the `filler` rows."""
    tasks = [_with_defaults(servable, signature, request) for request in requests]
    sizes = [_rows(task) for task in tasks]
    merged = {}
    for name in tasks[0]:
        largest = np.max([task[name].shape for task in tasks], axis=0)
        padded = [_padded(task[name], largest) for task in tasks]
        merged[name] = np.concatenate(padded + [padded[-1][:1]] * filler)
    outputs = answer(servable, signature, **merged)
    assert _rows(outputs) == sum(sizes) + filler
    return [
        {name: output[end - size : end] for name, output in outputs.items()}
        for size, end in zip(sizes, np.cumsum(sizes), strict=True)
    ]


def assert_batching_changes_nothing(
    servable: Servable, signature: str, requests: Sequence[Mapping[str, Any]]
) -> None:
    """Outputs may only come back wider. Both orders are tried, as filler rows copy the last."""
    alone = [answer(servable, signature, **request) for request in requests]
    for order, filler in ((slice(None), 0), (slice(None, None, -1), 3)):
        together = answer_together(servable, signature, requests[order], filler)
        for expected, outputs in zip(alone[order], together, strict=True):
            for name, output in outputs.items():
                filled = np.full_like(output, b"" if output.dtype == object else 0)
                filled[tuple(map(slice, expected[name].shape))] = expected[name]
                if output.dtype == object:
                    assert output.tolist() == filled.tolist(), name
                else:
                    assert_same(output, filled, margin=2e-5)


def _with_defaults(servable: Servable, signature: str, request: Mapping[str, Any]) -> Arrays:
    definition = servable.signatures[signature]
    given = {
        name: tf.make_tensor_proto(value, definition.inputs[name].dtype)
        for name, value in request.items()
    }
    return {name: tf.make_ndarray(x) for name, x in {**definition.defaults, **given}.items()}


def _rows(tensors: Arrays) -> int:
    sizes = {tensor.shape[:1] for tensor in tensors.values()}
    assert len(sizes) == 1, "The server wants one size of the first axis."
    ((size,),) = sizes
    return size


def _padded(tensor: np.ndarray, largest: np.ndarray) -> np.ndarray:
    """All axes but the first are filled up with the tensor's first element."""
    assert tensor.size, "The server cannot pad an empty tensor."
    padded = np.full([len(tensor), *largest[1:]], tensor.flat[0], tensor.dtype)
    padded[tuple(map(slice, tensor.shape))] = tensor
    return padded
