"""What must hold for every model of every task, with its default options."""

import gc
import json
from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar

import numpy as np
import pytest
from tensorflow.core.protobuf import saved_model_pb2
from tensorflow_serving.apis import prediction_log_pb2

from tfattnrec.backend import keras, tf
from tfattnrec.protocol import WARMUP_FILE
from tfattnrec.testing.batching import assert_batching_changes_nothing
from tfattnrec.testing.checks import assert_every_gradient, assert_same
from tfattnrec.testing.gpu_kernels import needs_cuda_build, without_gpu_kernel
from tfattnrec.testing.subject import BaseSubject


class Contract:
    """The contract of each task derives from this one."""

    task: ClassVar[str]
    subject_type: ClassVar[type[BaseSubject]]
    signatures: ClassVar[set[str]]

    @pytest.fixture(scope="class")
    @classmethod
    def subject(
        cls, model_name: str, tmp_path_factory: pytest.TempPathFactory
    ) -> Iterator[BaseSubject]:
        gc.collect()  # The last model's tables hang in the cycles of its graphs.
        yield cls.subject_type(model_name, cls.task, tmp_path_factory.mktemp(model_name))
        keras.backend.clear_session()

    @pytest.fixture
    def served(self, subject: BaseSubject) -> BaseSubject:
        """The subject, for contracts that ask its export. Making that takes most of their time."""
        return subject

    def test_every_weight_is_trained(self, subject: BaseSubject) -> None:
        for before, weight in zip(
            subject.initial_weights, subject.model.trainable_weights, strict=True
        ):
            assert not np.array_equal(before, weight), weight.name

    def test_every_weight_gets_a_gradient(self, subject: BaseSubject) -> None:
        model = subject.model.with_schema(subject.model.schema)
        assert_every_gradient(model, *subject.batch(subject.train, 256, shuffle=True))

    @needs_cuda_build
    def test_every_op_of_the_training_step_has_a_gpu_kernel(self, subject: BaseSubject) -> None:
        """The input pipeline, which looks strings up on the CPU, is a graph of its own."""
        assert without_gpu_kernel(subject.training_step) == {}

    def test_a_row_scores_the_same_alone_as_in_a_batch(self, subject: BaseSubject) -> None:
        inputs, _ = subject.batch(subject.test, 100)
        alone = {name: values[17:18] for name, values in inputs.items()}
        assert_same(subject.model(alone), subject.model(inputs)[17:18])

    def test_a_replica_that_gets_no_rows_adds_a_finite_loss(self, subject: BaseSubject) -> None:
        model = subject.model.with_schema(subject.model.schema)
        model({name: x[:0] for name, x in subject.batch(subject.train)[0].items()}, training=True)
        assert np.isfinite(model.losses).all()
        assert all(np.isfinite(weights).all() for weights in model.get_weights())

    def test_it_scores_the_same_after_saving_and_loading(
        self, subject: BaseSubject, tmp_path: Path
    ) -> None:
        subject.model.save(tmp_path / "model.keras")
        loaded = keras.models.load_model(tmp_path / "model.keras")
        inputs, _ = subject.batch(subject.test)
        assert_same(loaded(inputs), subject.model(inputs))
        assert json.dumps(loaded.get_config()) == json.dumps(subject.model.get_config())

    def test_signatures_are_named_dense_and_batched(self, served: BaseSubject) -> None:
        for name in self.signatures:
            signature = served.servable.signatures[name]
            assert {"label", "labels"}.isdisjoint(signature.inputs)
            for key, info in {**signature.inputs, **signature.outputs}.items():
                assert info.WhichOneof("encoding") == "name"
                assert info.tensor_shape.dim[0].size == -1
                assert not key.startswith(("args_", "output_", "inputs"))

    def test_the_export_needs_neither_python_nor_xla(self, served: BaseSubject) -> None:
        saved = saved_model_pb2.SavedModel.FromString(
            (served.export / "saved_model.pb").read_bytes()
        )
        graph = saved.meta_graphs[0].graph_def
        nodes = [*graph.node, *(node for f in graph.library.function for node in f.node_def)]
        assert not [node.op for node in nodes if "PyFunc" in node.op or node.op.startswith("Xla")]
        assert not [x for x in (*nodes, *graph.library.function) if x.attr["_XlaMustCompile"].b]

    def test_every_signature_has_a_warm_up_request_that_runs(self, served: BaseSubject) -> None:
        records = tf.data.TFRecordDataset(str(served.export / WARMUP_FILE)).as_numpy_iterator()
        logs = map(prediction_log_pb2.PredictionLog.FromString, records)
        requests = {log.predict_log.request.model_spec.signature_name: log for log in logs}
        assert requests.keys() >= self.signatures
        for name, log in requests.items():
            inputs = {key: tf.make_ndarray(x) for key, x in log.predict_log.request.inputs.items()}
            # Warm-up passes through the server's batching too.
            assert_batching_changes_nothing(served.servable, name, [inputs])
