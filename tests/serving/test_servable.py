import shutil

import pytest
import tensorflow as tf
from tensorflow_serving.apis.predict_pb2 import PredictRequest
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

from tfattnrec.protocol import WARMUP_FILE
from tfattnrec.serving.servable import LoadError, RequestError, Servable

REQUEST = PredictRequest(inputs={"x": tf.make_tensor_proto([[3.0]])})
GOOD = PredictionLog(predict_log={"request": REQUEST})
BAD = PredictionLog(predict_log={"request": {}})


def warm_up(folder, *logs):
    (folder / WARMUP_FILE).parent.mkdir()
    with tf.io.TFRecordWriter(str(folder / WARMUP_FILE)) as writer:
        for log in logs:
            writer.write(log.SerializeToString())


def cut(path):
    path.write_bytes(path.read_bytes()[:2])


@pytest.mark.parametrize(("name", "version"), [(".staging-1", None), ("0012", 12)])
def test_a_folder_of_any_name_loads(plain, tmp_path, name, version):
    servable = Servable(plain(tmp_path / name))
    response = servable.predict(REQUEST)
    assert servable.version == version
    assert response.model_spec.HasField("version") == (version is not None)
    assert response.outputs["y"].float_val == [6.0]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: shutil.rmtree(folder / "variables"), "variables"),
        (lambda folder: (folder / "variables/variables.index").unlink(), "variables"),
        (lambda folder: cut(next(folder.glob("variables/*.data-*"))), "bytes"),
        (lambda folder: (folder / "saved_model.pb").unlink(), "saved_model.pb"),
        (lambda folder: warm_up(folder, GOOD, BAD), "warm-up request 2 failed: Missing inputs: x"),
        (lambda folder: warm_up(folder, *[PredictionLog()] * 1001), "more than 1,000 warm-up"),
        (lambda folder: (warm_up(folder), (folder / WARMUP_FILE).write_text("x" * 99)), "corrupt"),
    ],
)
def test_a_damaged_model_is_refused_with_the_reason(plain, tmp_path, damage, message):
    damage(plain(tmp_path / "staged"))
    with pytest.raises(LoadError, match=f"Cannot load .*staged: .*{message}") as error:
        Servable(tmp_path / "staged")
    assert "Traceback" not in str(error.value)
    assert 'File "' not in str(error.value)


def test_warm_up_requests_for_other_calls_are_passed_over(plain, tmp_path):
    kinds = ("classify_log", "regress_log", "multi_inference_log")
    warm_up(plain(tmp_path / "1"), *(PredictionLog(**{kind: {}}) for kind in kinds), GOOD)
    assert Servable(tmp_path / "1").predict(REQUEST).outputs["y"].float_val == [6.0]


def test_a_tensorflow_1_model_with_an_asset_and_no_variables_is_served(tmp_path):
    v1 = tf.compat.v1
    (words := tmp_path / "words.txt").write_text("a\nb\n")
    with tf.Graph().as_default(), v1.Session() as session:
        word = v1.placeholder(tf.string, [None])
        lines = tf.lookup.TextFileInitializer(str(words), tf.string, -2, tf.int64, -1)
        line = v1.lookup.StaticHashTable(lines, -1).lookup(word)
        v1.saved_model.simple_save(
            session, str(tmp_path / "1"), {"word": word}, {"line": line}, v1.tables_initializer()
        )
    words.unlink()
    request = PredictRequest(inputs={"word": tf.make_tensor_proto(["b", "z"])})
    assert Servable(tmp_path / "1").predict(request).outputs["line"].int64_val == [1, -1]


def test_a_run_ends_at_its_deadline(plain, tmp_path):
    endless = {"model_spec": {"signature_name": "spin"}, "inputs": {"x": tf.make_tensor_proto(0.0)}}
    with pytest.raises(RequestError) as error:
        Servable(plain(tmp_path / "1")).predict(PredictRequest(**endless), seconds=0.05)
    assert error.value.code.name == "DEADLINE_EXCEEDED"
