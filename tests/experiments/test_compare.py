import gc
import json

import pandas as pd
import pytest

import tfattnrec as ta
from tfattnrec import training
from tfattnrec.backend import tf
from tfattnrec.experiments.entries import entries, with_twins
from tfattnrec.testing import synthetic_friends, synthetic_log

SMALL = {"hidden_units": 16, "attention_units": 16, "activation": "relu", "embedding_dim": 8}
PLANTED = SMALL | {"epochs": 8, "learning_rate": 0.02, "id_dropout": 0, "regularization": 0}


@pytest.fixture(scope="module")
def named(log):
    events = ta.Events(log[:600], friends=synthetic_friends(log[:600]))

    def of(models):
        asked = entries(models, ta.Config())
        schema = events.split(asked[0].config.task)[0].schema
        return [(entry.name, entry.kind, entry.twin) for entry in with_twins(asked, schema)]

    return of


def test_each_model_with_attention_gets_a_twin_and_twins_are_shared(named):
    assert named("din, din:attention=dot,fm:embedding_dim=4,bst:hidden_units=64,32") == [
        ("din", "model", "din:attention=none"),
        ("din:attention=none", "twin", None),
        ("din:attention=dot", "model", "din:attention=none"),
        ("fm:embedding_dim=4", "model", None),
        ("bst:hidden_units=64,32", "model", "bst:hidden_units=64,32:attention=none"),
        ("bst:hidden_units=64,32:attention=none", "twin", None),
    ]


def test_a_twin_that_was_asked_for_is_trained_once(named):
    assert named(["din", "din:attention=none"]) == [
        ("din", "model", "din:attention=none"),
        ("din:attention=none", "model", None),
    ]


def test_a_twin_has_no_attention_on_any_level(named):
    assert named("acf")[1][0] == "acf:attention=none:component_attention=none"


def test_an_ablation_without_attention_has_no_twin(named):
    assert [twin for *_, twin in named("sli-rec:variant=t-seqrec,narm:encoders=global")] == [
        None
    ] * 2
    asked = named("danser:graphs=none,dadm:day_hours=1:mixture=newest,dadm:day_hours=1")
    assert [twin for *_, twin in asked] == [None, None, "dadm:day_hours=1:attention=none", None]


def test_models_meet_on_the_task_that_they_share():
    assert {entry.config.task for entry in entries("narm,din", ta.Config())} == {"ranking"}
    assert {entry.config.task for entry in entries("narm,stamp", ta.Config())} == {"next-item"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"models": ""}, "Name the models"),
        ({"models": "din,dinn"}, "Did you mean 'din'"),
        ({"models": "din,stamp"}, "share none"),
        ({"models": "din,din:attention=mlp"}, "are the same model"),
        ({"models": "din:dot"}, "NAME:KEY=VALUE"),
        ({"models": "din:history_length=5"}, "same samples"),
        ({"models": "din:seed=5"}, "same samples and seeds"),
        ({"models": "din,fm", "hidden_units": 8}, "'hidden_units' for fm"),
        ({"seeds": 0}, "'seeds' is 0"),
        ({"confidence": 95}, "'confidence' is 95"),
        ({"warm_start": "run"}, "from scratch"),
        ({"models": "fm", "metric": "acu"}, "no metric 'acu'"),
        ({"models": "fm,sim:search_by=colour"}, "no categorical item feature"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(arguments, message, log, tmp_path):
    with pytest.raises(ta.InputError, match=message):
        ta.compare(log[:600], out=tmp_path / "out", **{"models": "din", **arguments})
    assert not (tmp_path / "out").exists()


def test_one_test_click_is_too_few_for_a_verdict(log, tmp_path):
    is_test = log["timestamp"] >= log["timestamp"].nlargest(720).min()
    rare = log.assign(label=log["label"].mask(is_test, (log.index == log.index[-1]).astype(int)))
    with pytest.raises(ta.InputError, match="two or more test users with clicks"):
        ta.compare(rare, models="fm", out=tmp_path)


def test_a_folder_with_other_files_is_left_alone(log, tmp_path):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(ta.InputError, match="holds no comparison"):
        ta.compare(log, models="din", out=tmp_path)
    assert (tmp_path / "report.html").read_text() == "mine"


@pytest.fixture(scope="module")
def comparison(planted, tmp_path_factory):
    """It is interrupted in its third training, and resumed."""
    out, train, started = tmp_path_factory.mktemp("compare"), training.train, []

    def interrupted_once(config, parts):
        started.append((config.options["attention"], config.training_seed))
        if len(started) == 3:
            raise KeyboardInterrupt
        return train(config, parts)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(training, "train", interrupted_once)
        with pytest.raises(KeyboardInterrupt):
            ta.compare(planted, models="din", out=out, seeds=2, **PLANTED)
        comparison = ta.compare(planted, models="din", out=out, seeds=2, **PLANTED)
    assert started == [("mlp", 0), ("none", 0), ("mlp", 1), ("mlp", 1), ("none", 1)]
    return comparison


def test_a_planted_gain_is_found(comparison):
    assert (comparison.verdicts, comparison.winner) == ({"din": "helps"}, "din")
    table = comparison.table
    assert table.index.tolist() == ["din", "din:attention=none", "item_rate", "counting"]
    din, twin = table.iloc[0], table.iloc[1]
    assert din["gain"] == pytest.approx(din["auc"] - twin["auc"])
    assert 0.2 < din["gain_low"] < din["gain"] < din["gain_high"]
    assert din["parameters"] > twin["parameters"]
    assert (table[["training_seconds", "latency_ms", "megabytes"]][:2] > 0).all(axis=None)
    assert "Attention helps din" in comparison.report.read_text()
    assert json.loads((comparison.folder / "comparison.json").read_text()) == comparison.results


def test_every_run_is_tested_on_the_same_samples(comparison):
    scores = [pd.read_parquet(path) for path in comparison.folder.glob("runs/*/*/scores.parquet")]
    assert len({each["score"].sum() for each in scores}) == 4
    for each in scores:
        pd.testing.assert_frame_equal(*(x[["row", "item", "label"]] for x in (each, scores[0])))


def test_the_winner_can_be_used(comparison):
    winner = comparison.estimator()
    assert winner.metrics["test"]["auc"] == comparison.results["entries"][0]["by_seed"][0]
    assert winner.config.options["attention"] == "mlp"
    with pytest.raises(ta.InputError, match="no trained model"):
        comparison.estimator("counting")


def test_runs_on_other_samples_are_never_mixed_in(comparison, planted):
    flipped = planted.assign(
        label=planted["label"] ^ (planted["timestamp"] == planted["timestamp"].max())
    )
    with pytest.raises(ta.InputError, match="comparison with another log"):
        ta.compare(flipped, models="din", out=comparison.folder, **PLANTED)


@pytest.mark.slow
def test_the_command_prints_the_verdict_last(comparison, planted, cli, tmp_path):
    planted.to_csv(tmp_path / "log.csv", index=False)
    flags = [f"--set={key}={value}" for key, value in PLANTED.items()]
    flags += ["--models=din", "--seeds=2", "--out", comparison.folder]
    result = cli("compare", tmp_path / "log.csv", *flags)
    assert result.stderr.count("is done already") == 4
    assert result.stdout.splitlines()[-1] == comparison.results["entries"][0]["conclusion"]


@pytest.mark.slow
def test_sampled_negatives_are_shared_and_a_run_does_not_depend_on_its_neighbours(tmp_path):
    clicks = synthetic_log(users=100).query("label == 1")[["user_id", "item_id", "timestamp"]]
    for name, models in (("both", "embedding-mlp,fm"), ("alone", "fm")):
        ta.compare(clicks, models=models, out=tmp_path / name, seeds=2, epochs=2)
    both, alone = (
        [pd.read_parquet(path) for path in sorted(tmp_path.glob(f"{name}/runs/fm-*/*/*.parquet"))]
        for name in ("both", "alone")
    )
    assert both[0]["item"].equals(both[1]["item"])
    assert [a.equals(b) for a, b in zip(both, alone, strict=True)] == [True, True]


@pytest.mark.slow
def test_the_config_of_any_run_repeats_it_and_no_run_stays_in_memory(log, tmp_path):
    def graphs():
        gc.collect()
        return sum(isinstance(each, tf.Graph) for each in gc.get_objects())

    log.drop(columns=["user_id", "timestamp"]).to_csv(tmp_path / "table.csv", index=False)
    counts = []
    for seeds in (1, 3):
        ta.compare(tmp_path / "table.csv", models="fm", out=tmp_path / "c", seeds=seeds, epochs=1)
        counts.append(graphs())
    assert counts[1] <= counts[0]
    (run,) = tmp_path.glob("c/runs/*/seed-2")
    again = ta.Estimator(config=run / "config.yaml").fit()
    assert again.metrics["test"] == ta.Estimator.load(run).metrics["test"]


@pytest.mark.slow
def test_lists_are_compared_by_ndcg(log, tmp_path):
    comparison = ta.compare(log, models="stamp", out=tmp_path, seeds=1, epochs=2, embedding_dim=8)
    stamp, *others = comparison.results["entries"]
    assert [each["name"] for each in others] == [
        "stamp:attention=none",
        "popularity",
        "co_occurrence",
    ]
    assert stamp["test"].keys() == comparison.estimator("stamp").metrics["test"].keys()
    assert "ndcg@20" in stamp["conclusion"]
    assert "With one seed" in stamp["conclusion"]
