import shutil
import time

import pytest
import tensorflow as tf

SHIFT = tf.constant([10])


class Plain(tf.Module):
    """A small model that knows nothing of tfattnrec."""

    def __init__(self, factor):
        self.factor = tf.Variable(factor)

    def scale(self, x):
        return {"y": x * self.factor}

    def mix(self, text, count, shift=SHIFT):
        with tf.control_dependencies([tf.Assert(tf.reduce_all(count >= 0), ["count is negative"])]):
            return {"text": text, "text_bytes": text, "total": count + tf.cast(shift, tf.int64)}

    def spin(self, x):
        return {"y": tf.while_loop(lambda y: y >= 0, lambda y: [y * self.factor], [x])[0]}

    def signatures(self):
        def traced(function, **specs):
            named = [tf.TensorSpec(shape, dtype, name) for name, (shape, dtype) in specs.items()]
            return tf.function(function, input_signature=named, autograph=False)

        echoes = {
            f"echo_{dtype}": traced(lambda x: {"y": x}, x=(None, dtype))
            for dtype in (
                *("bool", "string", "float16", "float32", "float64", "complex64"),
                *("int8", "uint8", "int32", "int64", "uint32", "uint64"),
            )
        }
        return echoes | {
            "serving_default": traced(self.scale, x=([None, 1], tf.float32)),
            "mix": traced(
                self.mix,
                text=([None], tf.string),
                count=([None], tf.int64),
                shift=([None], tf.int32),
            ),
            "spin": traced(self.spin, x=([], tf.float32)),
            "ragged": traced(lambda x: {"y": tf.ragged.range(x)}, x=([None], tf.int32)),
        }


@pytest.fixture(scope="session")
def plain(tmp_path_factory):
    """`plain(folder, factor)` puts there, all at once, a model that gives y = factor * x."""
    saved = tmp_path_factory.mktemp("plain")

    def put(folder, factor=2.0):
        source = saved / str(factor)
        if not source.exists():
            model = Plain(factor)
            tf.saved_model.save(model, str(source), model.signatures())
        return shutil.copytree(source, folder.with_name(".stage")).rename(folder)

    return put


@pytest.fixture(scope="session")
def wait_until():
    def wait(condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < deadline, "It never happened."
            time.sleep(0.02)

    return wait
