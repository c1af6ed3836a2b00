"""The pipeline reads what the estimator reads, and column names stay text in it."""

import sqlite3
from contextlib import closing

import pandas as pd
import pytest

import tfattnrec as ta

pytest.importorskip("tfx")

from tfattnrec.pipeline import run_locally
from tfattnrec.pipeline.trainer import read_parts

NAMES = {
    "device": "'); DROP TABLE Artifact; --",
    "battery": '<img src=x> {{$.a}} \\ "é"',
    "label": "=1+1",
}


@pytest.mark.slow
def test_json_lines_with_listed_histories_and_awkward_names(listed, tmp_path, same_samples):
    table = listed.assign(hist=listed["hist"].str.split("|")).rename(columns=NAMES)
    table.to_json(tmp_path / "log.jsonl", orient="records", lines=True)
    settings = {
        "history_column": "hist",
        "label": NAMES["label"],
        "features": [NAMES["device"], NAMES["battery"]],
    }
    config = ta.Config().updated({"data": tmp_path / "log.jsonl", "epochs": 3, **settings})
    outcome = run_locally(config, tmp_path / "root")
    assert outcome.objections == []
    assert outcome.slices["all"]["auc"] == pytest.approx(outcome.metrics["test"]["auc"], abs=2e-3)
    graph = str(outcome.artifacts["Transform.transform_graph"])
    streamed = read_parts(outcome.artifacts["ExampleGen.examples"], graph, config)
    for first, second in zip(streamed, ta.Events(table, **settings).split(), strict=True):
        same_samples(first, second)

    assert "<img" not in outcome.report.read_text()
    assert not list((tmp_path / "root").rglob("checkpoints"))
    with closing(sqlite3.connect(tmp_path / "root/metadata.sqlite")) as store:
        stored = pd.read_sql("SELECT string_value FROM ExecutionProperty, Artifact", store)
    assert stored["string_value"].str.contains(NAMES["device"], regex=False).any()
