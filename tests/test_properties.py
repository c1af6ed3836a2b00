"""What must hold for any log. `tests/data/test_samples.py` does the same for histories alone."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tfattnrec.config import DataConfig
from tfattnrec.data.log import Log
from tfattnrec.data.records import to_example
from tfattnrec.data.scoring import read_rows
from tfattnrec.data.survey import Survey
from tfattnrec.serving.servable import Servable
from tfattnrec.tasks import get_task
from tfattnrec.testing.checks import assert_same
from tfattnrec.testing.subject import call
from tfattnrec.testing.synthetic import START

ITEMS = st.sampled_from(["0", "1", "5", "05", "new", "雪"])
EVENTS = st.fixed_dictionaries(
    {
        "user_id": st.sampled_from(["u1", "u2", "stranger"]),
        "item_id": ITEMS,
        "timestamp": st.integers(START, START + 5),
        "label": st.integers(0, 1),
        "device": st.sampled_from(["phone", "desk", "", "fridge"]),
        "battery": st.none() | st.floats(-2, 2, width=32),
        "slot": st.integers(0, 4),
        "dwell": st.none() | st.floats(0, 500, width=32),
    }
)
LOGS = st.lists(EVENTS, min_size=2, max_size=12).map(pd.DataFrame)


@pytest.fixture(scope="module")
def servable(run_folder):
    return Servable(run_folder / "export/1")


@pytest.fixture(scope="module")
def scores(estimator):
    def of(log):
        """As `predict` does, but with no graph to trace for each log."""
        rows = read_rows(log, None, estimator.model.schema, {})
        inputs, _ = next(get_task("ranking").samples(rows.schema, rows.chunks).batches(len(log)))
        del inputs["first_request"]
        return estimator.model(inputs).numpy()[:, 0]

    return of


@settings(max_examples=15)
@given(log=LOGS, other=LOGS)
def test_a_score_depends_on_nothing_from_its_own_time_on(scores, log, other):
    now = log["timestamp"][0]
    future = other.assign(timestamp=other["timestamp"] - START + now)
    own = log[:1].assign(label=1 - log["label"][0], dwell=999.0)
    assert_same(scores(pd.concat([own, log[log["timestamp"] < now], future]))[0], scores(log)[0])


@settings(max_examples=15)
@given(log=LOGS, data=st.data())
def test_the_order_of_rows_changes_no_score(scores, log, data):
    order = data.draw(st.permutations(range(len(log))))
    assert_same(scores(log.iloc[order]), scores(log)[order])


@given(
    history=st.lists(ITEMS, max_size=4),
    padding=st.lists(ITEMS, min_size=1, max_size=60),
    label=st.integers(0, 1),
)
def test_padding_changes_no_score(servable, history, padding, label):
    def ranked(more):
        lists = {"history": history + more, "candidates": ["1", "new", *more]}
        lists |= {"history_labels": [1] * len(history) + [label] * len(more)}
        counts = {"history_length": len(history), "candidate_count": 2}
        return call(servable, "rank", **{name: [x] for name, x in (lists | counts).items()})[0]

    assert_same(ranked(padding), [*ranked([""])[:2], *[0] * len(padding)])


@settings(max_examples=15)
@given(log=LOGS)
def test_python_and_the_export_agree_on_the_pipelines_test_samples(
    estimator, servable, scores, log
):
    schema, task = estimator.model.schema, get_task("ranking")
    rows = read_rows(log, None, schema, {})
    known = {name: getattr(rows.schema, name) for name in ("columns", "features", "items")}
    samples = task.raw_samples(
        task, rows.chunks, Survey.model_construct(**known), DataConfig(), None
    )
    examples = [to_example(sample) for _, sample in samples]
    assert_same(call(servable, "examples", examples=examples)[:, 0], scores(log), margin=1e-5)


@given(
    ids=st.lists(
        st.text(st.characters(exclude_categories=["Cs", "Cc"]), max_size=6), min_size=1, max_size=5
    ),
    separator=st.sampled_from(",;\t"),
)
def test_any_id_comes_back_from_a_file_as_from_a_frame(tmp_path_factory, ids, separator):
    frame = pd.DataFrame({"item_id": [f"{each}x" for each in ids], "label": 1})
    path = tmp_path_factory.getbasetemp() / "ids.csv"
    frame.to_csv(path, sep=separator, index=False)
    ((_, events),) = Log.open({"data": path}, DataConfig()).read(0)
    assert np.array_equal(events["item"], frame["item_id"].str.strip())
