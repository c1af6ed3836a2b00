"""The one function that writes a SavedModel."""

import inspect
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from tensorflow_serving.apis import prediction_log_pb2

from tfattnrec.backend import tf, writing
from tfattnrec.errors import TrainingError
from tfattnrec.export.manifest import MANIFEST_FILE, Interface, manifest, manifest_signature
from tfattnrec.protocol import MANIFEST_SIGNATURE, WARMUP_FILE
from tfattnrec.tasks import Recommender, get_task
from tfattnrec.tasks.task import Signature


def write_saved_model(model: Recommender, folder: Path) -> None:
    """Write the model's signatures, vocabularies, catalogues, warm-up requests and manifest."""
    model.build()
    if not all(np.isfinite(weights).all() for weights in model.get_weights()):
        raise TrainingError("The model has weights that are not finite, so it was not exported.")
    # Under a distribution strategy or mixed precision, `model` is no plain float32 model.
    model = model.with_schema(model.schema)

    # Saving the Keras model itself would add its training graphs, which TFMA cannot load.
    module = tf.Module()
    module.weights = list(model.weights)
    task = get_task(model.task_name)
    module.encoder = task.request_encoder(model.schema)
    signatures = task.signatures(model, module.encoder)
    module.state = [variable for each in signatures.values() for variable in each.variables]
    # Saving traces each signature, in order, and would trace it again if we did so first. So their
    # outputs are noted on the way, and the manifest comes last.
    outputs: dict[str, dict[str, tf.Tensor]] = {name: {} for name in signatures}

    def describe() -> str:
        interfaces = {
            name: Interface(signatures[name].inputs, signatures[name].defaults, noted)
            for name, noted in outputs.items()
        }
        return json.dumps(manifest(model, interfaces), indent=2, ensure_ascii=False) + "\n"

    signatures[MANIFEST_SIGNATURE] = manifest_signature(describe)
    functions = {name: _function(each, outputs.get(name, {})) for name, each in signatures.items()}
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    with writing():
        tf.saved_model.save(module, str(folder), signatures=functions, options=options)
        (folder / WARMUP_FILE).parent.mkdir(exist_ok=True)
        _write_warmup(signatures, folder / WARMUP_FILE)
    (folder / MANIFEST_FILE).write_text(describe(), encoding="utf-8")


def _function(signature: Signature, outputs: dict[str, tf.Tensor]) -> Any:
    """TensorFlow takes the inputs' names and defaults from the Python function's parameters."""
    names = sorted(signature.inputs, key=lambda name: name in signature.defaults)

    def serve(*tensors: tf.Tensor) -> dict[str, tf.Tensor]:
        # The server does not compare a request's shapes with the signature's.
        request = {
            name: tf.ensure_shape(tensor, signature.inputs[name].shape)
            for name, tensor in zip(names, tensors, strict=True)
        }
        outputs.update(signature.function(request))
        return dict(outputs)

    kind, empty = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.empty
    serve.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [inspect.Parameter(n, kind, default=signature.defaults.get(n, empty)) for n in names]
    )
    specs = [tf.TensorSpec.from_spec(signature.inputs[name], name) for name in names]
    return tf.function(serve, input_signature=specs, autograph=False)


def _write_warmup(signatures: Mapping[str, Signature], path: Path) -> None:
    with tf.io.TFRecordWriter(str(path)) as writer:
        for name, signature in signatures.items():
            log = prediction_log_pb2.PredictionLog()
            request = log.predict_log.request
            request.model_spec.signature_name = name
            for key, value in {**signature.defaults, **signature.example}.items():
                tensor = tf.convert_to_tensor(value, signature.inputs[key].dtype)
                request.inputs[key].CopyFrom(tf.make_tensor_proto(tensor))
            writer.write(log.SerializeToString())
