"""An export needs no Python: the C example loads it and scores as the estimator does."""

import re
import subprocess
from pathlib import Path

import pandas as pd
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

import tfattnrec as ta

pytestmark = pytest.mark.slow

REPOSITORY = Path(__file__).parents[2]
LIBRARY = REPOSITORY / ".tools/programs"


@pytest.fixture(scope="module")
def rank_in_c(program, tmp_path_factory):
    if not (LIBRARY / "include/tensorflow/c/c_api.h").exists():
        pytest.skip("TensorFlow's C library is not installed. Run `make tools`.")
    binary, libraries = tmp_path_factory.mktemp("c") / "rank", LIBRARY / "lib"
    flags = [
        f"-I{LIBRARY}/include",
        f"-L{libraries}",
        f"-Wl,-rpath,{libraries}",
        "-Wall",
        "-Werror",
    ]
    source, linked = REPOSITORY / "examples/c/rank.c", ["-ltensorflow", "-ltensorflow_framework"]
    subprocess.run([program("cc"), source, *flags, *linked, "-o", binary], check=True)

    def run(*arguments):
        options = {"env": {}, "capture_output": True, "text": True, "timeout": 300}
        result = subprocess.run([binary, *arguments], **options)
        assert "libpython" not in subprocess.check_output(["ldd", binary], text=True)
        failed = re.search(r"This is TensorFlow (\S+)\.\nCannot load", result.stderr)
        if failed and release(failed[1]) < release(tf.__version__):
            pytest.skip(f"The C library {failed[1]} cannot load exports of {tf.__version__}.")
        assert result.returncode == 0, result.stderr[-3000:]
        return {item: float(x) for item, x in map(str.split, result.stdout.splitlines())}

    return run


def release(version):
    return [int(number) for number in version.split(".")[:2]]


@pytest.mark.parametrize(
    ("model", "task"), [("din", "ranking"), ("sasrec", "next-item"), ("nais", "pairwise")]
)
def test_c_scores_as_python_does(rank_in_c, log, tmp_path, model, task):
    features = {"item_features": ["category", "tags", "price", "look"]}
    estimator = ta.Estimator(model, epochs=1, **features).fit(log[:2400])
    assert estimator.model.task_name == task
    export = ta.publish(estimator.model, tmp_path)
    rows = pd.DataFrame({"user_id": "u1", "item_id": ["5", "6", "an-id-that-training-never-saw"]})
    for history in (["1", "2", "3"], []):
        past = pd.DataFrame({"user_id": "u1", "item_id": history, "timestamp": 1_700_000_000})
        past["timestamp"] += past.index
        expected = estimator.predict(rows, past if history else None)["score"]
        scores = rank_in_c(export, "u1", ",".join(history), ",".join(rows["item_id"]))
        assert list(scores) == rows["item_id"].tolist()
        assert_allclose(list(scores.values()), expected, rtol=1e-4, atol=1e-5)
