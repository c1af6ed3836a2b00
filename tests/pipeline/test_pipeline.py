"""The real TFX pipeline, from a raw log to a served model."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from sklearn.metrics import roc_auc_score
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

import tfattnrec as ta
from tfattnrec.data import buckets, tables
from tfattnrec.protocol import WARMUP_FILE
from tfattnrec.serving import Client, Server
from tfattnrec.serving.servable import Servable
from tfattnrec.testing import FEATURES

pytest.importorskip("tfx")

from apache_beam.options.pipeline_options import PipelineOptions, StandardOptions, WorkerOptions

from tfattnrec.pipeline import create_pipeline, run_locally
from tfattnrec.pipeline.caching import training_digest
from tfattnrec.pipeline.pusher import push
from tfattnrec.pipeline.served import identity
from tfattnrec.pipeline.span_validator import validate
from tfattnrec.pipeline.trainer import read_parts
from tfattnrec.provenance import Provenance

SETTINGS = FEATURES | {
    "label": "rating>=4",
    "features": ["device", "battery", "mood", "place"],
    "history_length": 8,
}


@pytest.fixture(scope="module")
def ratings(log):
    """With gaps, and with one early user who returns at the end, on a device never seen before."""
    returning = log["user_id"] == "u299"
    return log.assign(
        user_id=log["user_id"].mask(returning, "u2"),
        rating=log["label"] * 2 + 2.5,
        battery=log["battery"].mask(log.index % 10 == 0),
        device=log["device"].mask(returning, "tv"),
        mood=log["tags"].replace("t2", "two\nlines"),
        place=log["look"].mask(log.index % 7 == 0),
    ).drop(columns="label")


@pytest.fixture(scope="module")
def folder(tmp_path_factory, ratings):
    folder = tmp_path_factory.mktemp("pipeline")
    ratings.to_csv(folder / "log.csv", index=False)
    return folder


@pytest.fixture(scope="module")
def config(folder):
    return ta.Config.parse({"data": folder / "log.csv", "epochs": 3, **SETTINGS})


@pytest.fixture(scope="module")
def outcome(config, folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(buckets, "BUCKET_EVENTS", 2000)
        return run_locally(config, folder / "root")


def parts_of(outcome, config):
    artifacts = outcome.artifacts
    return read_parts(
        artifacts["ExampleGen.examples"], str(artifacts["Transform.transform_graph"]), config
    )


def evaluator_samples(outcome):
    files = [str(path) for path in outcome.artifacts["ExampleGen.samples"].glob("Split-test/*")]
    records = list(tf.data.TFRecordDataset(files, "GZIP").as_numpy_iterator())
    examples = [tf.train.Example.FromString(record).features.feature for record in records]
    model = tf.saved_model.load(str(outcome.pushed))
    scores = model.signatures["examples"](examples=tf.constant(records))["score"].numpy()[:, 0]
    return [example["label"].int64_list.value[0] for example in examples], scores


def test_defining_the_pipeline_reads_no_data(tmp_path):
    pipeline = create_pipeline(ta.Config(data="not there.csv"), str(tmp_path))
    nodes = "ExampleGen ServedModel SpanValidator StatisticsGen SchemaGen ExampleValidator"
    nodes += " Transform Trainer Evaluator Pusher"
    assert [node.id for node in pipeline.components] == nodes.split()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("given", "runner", "image"),
    [
        (["--direct_num_workers=2"], "FnApiRunner", "unused"),
        (["--runner=DirectRunner"], "DirectRunner", "unused"),
        (["--runner=FlinkRunner"], "FlinkRunner", None),
        (["--runner", "DataflowRunner", "--sdk_container_image=mine"], "DataflowRunner", "mine"),
    ],
)
def test_beam_args_override_the_defaults(tmp_path, given, runner, image):
    config = ta.Config().updated({"pipeline.beam_args": given})
    arguments = create_pipeline(config, str(tmp_path)).beam_pipeline_args
    assert arguments[-len(given) :] == given
    options = PipelineOptions(arguments)
    assert options.view_as(StandardOptions).runner == runner
    assert options.view_as(WorkerOptions).sdk_container_image == image


def test_transform_fits_the_same_schema_as_the_estimator(outcome, config, ratings):
    ours, theirs = (
        parts_of(outcome, config)[0].schema,
        ta.Events(ratings, **SETTINGS).split()[0].schema,
    )
    assert ours.model_dump(exclude={"features"}) == theirs.model_dump(exclude={"features"})
    for one, other in zip(ours.features, theirs.features, strict=True):
        assert one.model_dump(exclude={"mean", "std"}) == other.model_dump(exclude={"mean", "std"})
        assert one.mean + one.std == pytest.approx(other.mean + other.std, rel=1e-5)


def test_the_pipeline_builds_the_same_samples_as_the_estimator(
    outcome, config, ratings, same_samples
):
    in_memory = ta.Events(ratings, **SETTINGS).split()
    for streamed, held in zip(parts_of(outcome, config), in_memory, strict=True):
        same_samples(streamed, held)


def test_the_evaluator_finds_the_derived_label_and_agrees_with_the_trainer(outcome):
    auc = roc_auc_score(*evaluator_samples(outcome))
    assert auc > 0.7
    assert outcome.slices["all"]["auc"] == pytest.approx(auc, abs=1e-3)
    assert outcome.metrics["test"]["auc"] == pytest.approx(auc, abs=1e-5)
    assert outcome.slices["all"]["log_loss"] == pytest.approx(
        outcome.metrics["test"]["log_loss"], abs=1e-4
    )


def test_the_evaluator_slices_by_history_and_by_user(outcome):
    sizes = {name: figures["samples"] for name, figures in outcome.slices.items()}
    assert (sizes["all"], sizes["known user"], sizes["new user"]) == (720, 24, 696)
    assert sum(size for name, size in sizes.items() if name.startswith("history")) == 720
    assert 0 < sizes["history of 0"] < sizes["history of 1 to 9"]


def test_the_validator_notices_a_new_value(outcome):
    assert (
        b"tv"
        in (
            outcome.artifacts["ExampleValidator.anomalies"] / "Split-test/SchemaDiff.pb"
        ).read_bytes()
    )


def test_the_pushed_model_answers_as_its_run_folder_does(outcome, folder, ratings):
    assert outcome.pushed == folder / "root/serving/din/1"
    assert outcome.objections == []
    first = ratings.iloc[1]
    expected = ta.Estimator.load(outcome.run_folder).predict(ratings[1:2])["score"]
    features = {name: first[name] for name in ("device", "battery", "mood")}
    features |= {"slot": [first["slot"]], "place": first["place"].split("|")}
    with Server(outcome.pushed.parent, "din", 0) as server, Client(server.address, "din") as client:
        scores = client.rank(
            user="u0", candidates=[first["item_id"]], history_labels=[], features=features
        )
    assert scores == pytest.approx(expected.tolist(), rel=1e-4)


def test_the_serving_folder_opens_the_run_that_made_it_and_no_other(outcome, run_folder, tmp_path):
    for folder in (outcome.pushed, outcome.pushed.parent):
        assert ta.Estimator.load(folder).metrics == outcome.metrics
    root = outcome.pushed.parents[2]
    shutil.copytree(root / "serving", tmp_path / "serving")
    shutil.copytree(run_folder, tmp_path / outcome.run_folder.relative_to(root))
    with pytest.raises(ta.InputError, match="no longer among the pipeline's artifacts"):
        ta.Estimator.load(tmp_path / "serving/din")


def test_a_repeated_run_is_cached_and_pushes_nothing(outcome, config, folder):
    (folder / "log.csv").touch()
    again = run_locally(config, folder / "root")
    assert len(again.cached) == 9
    assert (again.pushed, again.is_new, again.slices) == (outcome.pushed, False, outcome.slices)
    assert (outcome.is_new, outcome.cached, outcome.served_slices) == (True, [], {})


def test_the_weights_to_start_from_count_for_the_cache(outcome, config, run_folder, tmp_path):
    starting, digests = config.updated({"warm_start": tmp_path}), []
    for folder in (run_folder, outcome.run_folder, run_folder):
        shutil.copytree(folder / "weights", tmp_path / "weights", dirs_exist_ok=True)
        digests.append(training_digest(starting))
    assert digests[0] == digests[2] != digests[1]


def test_only_an_export_that_loads_and_warms_up_is_pushed(outcome, config, tmp_path):
    made = Provenance.read(outcome.pushed)
    for damage in ("variables/variables.index", WARMUP_FILE):
        broken = shutil.copytree(outcome.pushed, tmp_path / "broken", dirs_exist_ok=True)
        (broken / damage).unlink()
        with tf.io.TFRecordWriter(str(broken / WARMUP_FILE)) as writer:
            if damage == WARMUP_FILE:
                no_inputs = PredictionLog(predict_log={"request": {"model_spec": {"name": "din"}}})
                writer.write(no_inputs.SerializeToString())
        with pytest.raises(ta.TrainingError, match=r"not pushed\. Cannot load .*broken: "):
            push(broken, made, str(tmp_path / "base"), config.pipeline)
        assert not list((tmp_path / "base").iterdir())


def test_a_rollback_during_a_run_is_not_undone_by_it(outcome, config, tmp_path):
    made = Provenance.read(outcome.pushed)
    job = made.job.model_copy(update={"served": identity(outcome.pushed)})
    with pytest.raises(ta.TrainingError, match="Another version is served"):
        push(outcome.pushed, made.model_copy(update={"job": job}), str(tmp_path), config.pipeline)


@pytest.mark.slow
def test_in_a_bucket_the_graph_is_written_last(outcome, config, tmp_path, monkeypatch):
    monkeypatch.setattr("tfattnrec.pipeline.pusher.mounted", lambda location: tmp_path)
    mount = "gs://bucket"
    version = push(outcome.pushed, Provenance.read(outcome.pushed), mount, config.pipeline)
    assert list(tmp_path.iterdir()) == [tmp_path / "1"]
    written = {path: path.stat().st_ctime_ns for path in version.rglob("*") if path.is_file()}
    assert len(written) == sum(path.is_file() for path in outcome.pushed.rglob("*"))
    assert written[version / "saved_model.pb"] == max(written.values())


@pytest.mark.parametrize(
    ("then", "now", "settings", "message"),
    [
        ({}, {"label": None}, {"label": "auto"}, "has the label column 'rating', and this run"),
        ({}, {"user": "session_id"}, {}, "has the user column 'user_id', and this run"),
        ({"battery": {"kind": "categorical"}}, {}, {}, "'battery' is categorical in the served"),
        ({"place": {"size": 4}}, {}, {}, "'place' is a vector of 4 .* reads as a vector of 3"),
        (
            {"price": {"column": "brand"}},
            {},
            {"items": "items.csv", "item_features": []},
            "feature 'brand', which the table of items now lacks",
        ),
    ],
)
def test_a_run_is_held_to_the_served_models_columns(outcome, config, then, now, settings, message):
    served = Provenance.read(outcome.pushed)
    validate(served.data, served, config)
    data = served.data.model_copy(update={"columns": served.data.columns.model_copy(update=now)})
    features = [f.model_copy(update=then.get(f.column, {})) for f in data.features]
    before = served.data.model_copy(update={"features": features})
    with pytest.raises(ta.InputError, match=message):
        validate(data, served.model_copy(update={"data": before}), config.updated(settings))


def test_a_test_part_that_the_served_model_trained_on_is_refused(outcome, config, folder):
    with pytest.raises(ta.InputError, match="served model was trained on events of this run's"):
        run_locally(config.updated({"split": [0.5, 0.2, 0.3]}), folder / "root")


@pytest.mark.slow
def test_a_model_that_knows_nothing_is_not_pushed(outcome, folder, python):
    """It is no better than chance, and is also worse than the model being served."""
    flags = ["--label=rating>=4", "--epochs=1", "--set=learning_rate=1e-9", "--root=root"]
    result = python("-m", "tfattnrec", "pipeline", "run", "log.csv", *flags, cwd=folder)
    assert result.returncode == 1, result.stderr
    assert "no better than chance" in result.stderr
    assert "below that of the model being served" in result.stderr
    assert "Traceback" not in result.stderr
    assert [path.name for path in outcome.pushed.parent.iterdir()] == ["1"]


def test_bad_input_stops_the_first_step(outcome, config, folder, ratings):
    bad = ratings.assign(
        timestamp=ratings["timestamp"].astype(object).mask(ratings.index == 5, "soon")
    )
    bad.to_csv(folder / "bad.csv", index=False)
    with pytest.raises(ta.InputError, match="row 7, column 'timestamp'"):
        run_locally(config.updated({"data": folder / "bad.csv"}), folder / "root")
    assert [path.name for path in outcome.pushed.parent.iterdir()] == ["1"]


@pytest.mark.slow
def test_a_log_without_labels_gets_the_estimators_negatives(log, tmp_path, same_samples):
    clicks = log.loc[log["label"] == 1, ["user_id", "item_id", "timestamp"]]
    clicks.to_parquet(tmp_path / "log.parquet")
    items = pd.DataFrame({"item_id": range(70), "category": np.arange(70) % 4})
    items.to_csv(tmp_path / "items.csv", index=False)
    paths = {"data": tmp_path / "log.parquet", "items": tmp_path / "items.csv"}
    config = ta.Config.parse({"model": "embedding-mlp", "epochs": 4, **paths})
    outcome = run_locally(config, tmp_path / "root")
    for streamed, held in zip(
        parts_of(outcome, config), ta.Events(clicks, items=items).split(), strict=True
    ):
        same_samples(streamed, held)
    auc = roc_auc_score(*evaluator_samples(outcome))
    assert auc == pytest.approx(outcome.metrics["test"]["auc"], abs=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {"model": "sli-rec", "item_features": ["category"]},
        {"model": "dstn", "item_features": ["category"], "slot": "slot"},
        {"model": "afm", "user": "none", "time": "none", "features": ["device"]},
    ],
    ids=lambda settings: settings["model"],
)
def test_other_models_are_evaluated_as_they_were_trained_and_are_pushed(
    settings, log, tmp_path, same_samples
):
    in_pages = log.assign(timestamp=log["timestamp"].groupby(log.index // 3).transform("min"))
    if settings["model"] == "afm":
        in_pages["label"] = (log["device"] == "phone") | (log["label"] == 1)
    in_pages.to_csv(tmp_path / "log.csv", index=False)
    config = ta.Config().updated({"data": tmp_path / "log.csv", "epochs": 3, **settings})
    outcome = run_locally(config, tmp_path / "root")
    assert outcome.pushed.parent.name == settings["model"]
    labels, scores = evaluator_samples(outcome)
    assert roc_auc_score(labels, scores) == pytest.approx(outcome.metrics["test"]["auc"], abs=1e-4)
    assert outcome.slices["all"]["auc"] == pytest.approx(outcome.metrics["test"]["auc"], abs=2e-3)
    if "slot" in settings:
        held = ta.Events(in_pages, item_features=["category"], slot="slot").split()
        same_samples(parts_of(outcome, config)[2], held[2])


@pytest.mark.slow
def test_two_processes_build_and_judge_the_same_samples(log, tmp_path, same_samples, monkeypatch):
    monkeypatch.setattr(tables, "BATCH_ROWS", 2000)
    monkeypatch.setattr(buckets, "BUCKET_EVENTS", 2000)
    log.to_parquet(tmp_path / "log.parquet", row_group_size=1000)
    beam_args = ["--direct_running_mode=multi_processing", "--direct_num_workers=2"]
    settings = {"data": tmp_path / "log.parquet", "epochs": 2, "pipeline.beam_args": beam_args}
    config = ta.Config().updated(settings)
    outcome = run_locally(config, tmp_path / "root")
    for streamed, held in zip(parts_of(outcome, config), ta.Events(log).split(), strict=True):
        same_samples(streamed, held)
    assert outcome.slices["all"]["auc"] == pytest.approx(outcome.metrics["test"]["auc"], abs=1e-3)


TRAINER = """
import sys
from tfx import v1 as tfx
from tfattnrec.backend import tf
from tfattnrec.pipeline.trainer import run_fn

devices, config, examples, graph, out = sys.argv[1:]
virtual = [tf.config.LogicalDeviceConfiguration()] * int(devices)
tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], virtual)
paths = {"serving_model_dir": f"{out}/export/1", "model_run_dir": f"{out}/run"}
paths |= {"train_files": [f"{examples}/Split-train/*"], "transform_graph_path": graph}
run_fn(tfx.components.FnArgs(custom_config={"config": config}, **paths))
"""


@pytest.mark.slow
@pytest.mark.parametrize("strategy", ["mirrored", "multi-worker"])
def test_the_trainer_runs_on_two_replicas(strategy, outcome, config, python, workers, tmp_path):
    settings = config.updated({"strategy": strategy}).model_dump_json()
    inputs = [
        outcome.artifacts[name] for name in ("ExampleGen.examples", "Transform.transform_graph")
    ]
    if strategy == "mirrored":
        result = python("-c", TRAINER, 2, settings, *inputs, tmp_path / "chief")
        assert result.returncode == 0, result.stderr[-3000:]
    else:
        workers(*(["-c", TRAINER, 1, settings, *inputs, tmp_path / n] for n in ("chief", "other")))
        # TFX fails a worker that has no folder for the model.
        assert not list((tmp_path / "other/export/1").iterdir())
        assert not (tmp_path / "other/run").exists()
    auc = ta.Estimator.load(tmp_path / "chief/run").metrics["test"]["auc"]
    assert auc == pytest.approx(outcome.metrics["test"]["auc"], abs=0.03)
    assert "rank" in Servable(tmp_path / "chief/export/1").signatures


@pytest.mark.slow
def test_the_demo(python, tmp_path):
    result = python("-m", "tfattnrec", "demo", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    aucs = {row[0]: float(row[-6]) for row in map(str.split, result.stdout.splitlines()[-6:-3])}
    assert aucs["din"] > aucs["counting"] > aucs["item_rate"]
    best = result.stdout.partition("chance of 4+ stars\n")[2].split("  ")[0]
    reasons = result.stdout.partition(f"Why {best}?")[2].splitlines()[3:9]
    assert [line.split()[-1][0] for line in reasons] == list("+++---")
    report = result.stdout.partition("The report is ")[2].splitlines()[0]
    assert f"{aucs['din']:.3f}"[:-1] in Path(report).read_text()
    assert (tmp_path / "runs/demo/serving/din/1/saved_model.pb").exists()
