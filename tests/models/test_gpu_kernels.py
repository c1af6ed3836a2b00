"""The contracts' search for ops without a GPU kernel finds them."""

import pytest
import tensorflow as tf

from tfattnrec.testing.gpu_kernels import needs_cuda_build, without_gpu_kernel

pytestmark = needs_cuda_build


def lacking(function, dtype=tf.float32):
    traced = tf.function(function, autograph=False).get_concrete_function(tf.TensorSpec([3], dtype))
    return list(without_gpu_kernel(traced.graph))


def test_an_op_counts_only_with_a_type_that_has_no_kernel():
    assert lacking(tf.cumsum, tf.float32) == []
    assert lacking(tf.cumsum, tf.int8) == ["Cumsum(T=int8, Tidx=int32)"]


@pytest.mark.parametrize(
    "around",
    [
        lambda body, x: body(x),
        lambda body, x: tf.function(body, autograph=False)(x),
        lambda body, x: tf.cond(x[0] > 0, lambda: x, lambda: body(x)),
        lambda body, x: tf.while_loop(lambda x: x[0] < 1, lambda x: [body(x)], [x]),
    ],
    ids=["plain", "call", "branch", "loop"],
)
def test_an_op_is_found_wherever_it_stands(around):
    def rounded(x):
        return tf.strings.to_number(tf.as_string(x, precision=1))

    assert lacking(lambda x: around(tf.tanh, x)) == []
    assert "AsString(T=float32)" in lacking(lambda x: around(rounded, x))
