"""Which ops of a graph could not run on a GPU. TensorFlow's registry tells that without one."""

from typing import Any

import pytest
from tensorflow.python.util._pywrap_kernel_registry import TryFindKernelClass

from tfattnrec.backend import tf

needs_cuda_build = pytest.mark.skipif(
    not tf.test.is_built_with_cuda(), reason="This build of TensorFlow lists no GPU kernels."
)


def without_gpu_kernel(graph: tf.Graph) -> dict[str, list[str]]:
    """Each such op with its types, and the nodes that run it, in loops and branches too.

    The look-up is TensorFlow's own, so it minds types, and kernels that serve any device. It is
    private, which is why only tests import it.
    """
    definition = graph.as_graph_def()
    functions = {function.signature.name: function for function in definition.library.function}
    nodes = [*definition.node, *(node for each in functions.values() for node in each.node_def)]
    lacking: dict[str, list[str]] = {}
    for node in nodes:
        node.device = "/device:GPU:0"
        if node.op not in functions and not TryFindKernelClass(node.SerializeToString()):
            lacking.setdefault(_describe(node), []).append(node.name)
    return lacking


def _describe(node: Any) -> str:
    types = [
        f"{name}={tf.as_dtype(attribute.type).name}"
        for name, attribute in sorted(node.attr.items())
        if attribute.type
    ]
    return f"{node.op}({', '.join(types)})"
