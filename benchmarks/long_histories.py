"""DIN and SIM on ever longer histories: test AUC, and the cost of training and of ranking."""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from tensorflow_serving.apis.predict_pb2 import PredictRequest

import tfattnrec as ta
from tfattnrec.backend import keras, tf
from tfattnrec.callbacks import AverageWeights, KeepBest
from tfattnrec.cli.console import set_up_progress
from tfattnrec.config import parse_value
from tfattnrec.data.samples import Samples
from tfattnrec.experiments.entries import split_name
from tfattnrec.metrics import group_auc
from tfattnrec.serving.servable import Servable

RATINGS = "movielens_small/ratings.csv.gz"
BATCH, CANDIDATES, REQUESTS = 1024, 500, 9


class Clock(keras.callbacks.Callback):
    """The CPU time of all threads, the input pipeline's too, at each step but the first of all."""

    def __init__(self) -> None:
        super().__init__()
        self.seconds: list[float] = []

    def on_epoch_begin(self, epoch: int, logs: dict | None = None) -> None:
        self._last = time.process_time()

    def on_train_batch_end(self, batch: int, logs: dict | None = None) -> None:
        now = time.process_time()
        self.seconds.append(now - self._last)
        self._last = now


def mean_clicks(samples: Samples) -> float:
    clicks = 0
    for inputs, _ in samples.batches(BATCH):
        real = np.arange(inputs["history"].shape[1]) < inputs["history_length"][:, None]
        clicks += np.count_nonzero(real & (inputs["history_labels"] == 1))
    return clicks / len(samples)


def auc(model: keras.Model, samples: Samples) -> float:
    score = tf.function(model, reduce_retracing=True)
    pairs = [(labels, score(inputs).numpy()) for inputs, labels in samples.batches(BATCH)]
    return group_auc(*(np.concatenate(each).ravel() for each in zip(*pairs, strict=True)))


def milliseconds_to_rank(model: keras.Model) -> float:
    """The CPU time of the export's `rank`, for a history that is full of clicks."""
    rng, ids, length = np.random.default_rng(0), model.schema.items.ids, model.schema.history_length
    row = {
        "history": rng.choice(ids, length, replace=False).tolist(),
        "history_length": length,
        "history_times": list(range(1_500_000_000 - 3600 * length, 1_500_000_000, 3600)),
        "time": 1_500_000_000,
        "candidates": rng.choice(ids, CANDIDATES, replace=False).tolist(),
        "candidate_count": CANDIDATES,
    }
    with tempfile.TemporaryDirectory() as folder:
        servable = Servable(ta.publish(model, folder))
    types = servable.signatures["rank"].inputs
    tensors = {name: tf.make_tensor_proto([row[name]], types[name].dtype) for name in row}
    request = PredictRequest(model_spec={"signature_name": "rank"}, inputs=tensors)
    seconds = []
    for _ in range(1 + REQUESTS):
        start = time.process_time()
        servable.predict(request)
        seconds.append(time.process_time() - start)
    return 1000 * statistics.median(seconds[1:])


def measure(model_name: str, parts: list[Samples], epochs: int, seed: int) -> dict[str, str]:
    name, texts = split_name(model_name)
    options = {key: parse_value(text) for key, text in texts.items()}
    train, validation, test = parts
    keras.utils.set_random_seed(seed)
    model, clock = ta.models.get_model(name, "ranking")(train.schema, **options), Clock()
    model.compile()
    model.fit(
        train.dataset(BATCH),
        validation_data=validation.dataset(BATCH),
        epochs=epochs,
        callbacks=[clock, AverageWeights(), KeepBest("val_log_loss")],
        verbose=0,
    )
    timed = epochs * len(train) - BATCH  # The first step traces the graph.
    return {
        "Validation AUC": f"{auc(model, validation):.4f}",
        "Test AUC": f"{auc(model, test):.4f}",
        "Examples a CPU-second": f"{round(timed / sum(clock.seconds[1:]), -2):,.0f}",
        f"ms for {CANDIDATES} candidates": f"{milliseconds_to_rank(model):.1f}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder that holds the logs")
    parser.add_argument("--models", nargs="+", default=["din", "sim"], metavar="NAME[:KEY=VALUE]")
    parser.add_argument("--lengths", nargs="+", type=int, default=[50, 200, 1000])
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    set_up_progress(verbose=False)
    ratings = pd.read_csv(arguments.data / RATINGS)

    rows = []
    for length in arguments.lengths:
        parts = list(ta.Events(ratings, label="rating>=4", history_length=length).split())
        clicks = f"{mean_clicks(parts[0]):.0f}, {mean_clicks(parts[2]):.0f}"
        for model in arguments.models:
            row = {"Length": f"{length:,}", "Clicks (train, test)": clicks, "Model": f"`{model}`"}
            row |= measure(model, parts, arguments.epochs, arguments.seed)
            lines = [row.values()] if rows else [row, ["---"] * len(row), row.values()]
            rows.append(row)
            print("\n".join(f"| {' | '.join(line)} |" for line in lines), flush=True)
            keras.backend.clear_session()


if __name__ == "__main__":
    main()
