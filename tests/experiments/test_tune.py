import pytest

import tfattnrec as ta
from tfattnrec.experiments.spaces import Choices, Range, next_settings, settings_of, space_of


def config_of(model, **settings):
    return ta.Config().updated({"model": model, **settings})


@pytest.mark.parametrize("model", ta.models.registered(), ids=ta.models.unique_name)
def test_a_model_can_be_built_with_what_its_usual_space_suggests(model):
    config = config_of(model.label(), task=model.task_name)
    space = space_of(config, None)
    defaults = settings_of(config, space)
    assert None not in [each.drawn(defaults[key]) for key, each in space.items()]
    for seed in range(5):
        chosen = next_settings(space, [(defaults, 0.5)], seed)
        assert settings_of(config.updated(chosen), space) == chosen != defaults
        assert chosen.get("attention") != "none"


def test_what_the_config_sets_is_not_searched():
    space = space_of(config_of("din", learning_rate=0.1, attention="dot"), None)
    assert space.keys() == space_of(config_of("din"), None).keys() - {"learning_rate", "attention"}


def test_values_are_read_as_their_options_take_them():
    search = {"hidden_units": "[8,4],16", "dropout": "0..0.5", "embedding_dim": "4..64"}
    search |= {"learning_rate": "1e-4..1e-2", "softmax": [True, False]}
    space = space_of(config_of("din"), search)
    assert list(space.values()) == [
        Choices([[8, 4], [16]]),
        Range(0, 0.5),
        Range(4, 64),
        Range(1e-4, 1e-2),
        Choices([True, False]),
    ]
    chosen = next_settings(space, [], seed=0)
    assert list(map(type, chosen.values())) == [list, float, int, float, bool]


@pytest.mark.parametrize(
    ("search", "message"),
    [
        ({"dropot": "0..0.5"}, "Did you mean 'dropout'"),
        ({"history_length": "5,10"}, "cannot be searched"),
        ({"dropout": "0.5..0.1"}, "from a lower number"),
        ({"attention": "dot..mlp"}, "from a lower number"),
        ({"attention": "dot,dto"}, "'attention' is 'dto'"),
        ({"dropout": ""}, "a list of values"),
        ({"dropout": 0.5}, "a list of values"),
    ],
)
def test_a_bad_space_is_refused(search, message):
    with pytest.raises(ta.InputError, match=message):
        space_of(config_of("din"), search)


def test_the_search_closes_in_on_the_best_value():
    tried = []
    for _ in range(25):
        chosen = next_settings({"x": Range(0.0, 1.0)}, tried, seed=0)
        tried.append((chosen, -abs(chosen["x"] - 0.8) if chosen["x"] > 0.2 else float("-inf")))
    assert sum(merit > -0.15 for _, merit in tried[10:]) >= 9


def test_nothing_is_tried_twice():
    space, tried = {"a": Choices([1, 2, 3]), "b": Choices(["x", "y", "z"])}, []
    while chosen := next_settings(space, tried, seed=0):
        tried.append((chosen, chosen["a"]))
    assert len(tried) == 9


SEARCH = {"model": "fm", "item_features": "category", "epochs": 2, "learning_rate": 1e-6}
SEARCH |= {"search": {"learning_rate": [1e-6, 0.02, 1e30]}}


@pytest.fixture(scope="module")
def tuning(log, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tune")
    log.to_csv(folder / "log.csv", index=False)
    first = ta.tune(folder / "log.csv", out=folder / "out", trials=1, **SEARCH)
    assert str(first).startswith("No trial beat")
    return ta.tune(folder / "log.csv", out=folder / "out", trials=5, **SEARCH)


@pytest.mark.slow
def test_the_best_trial_wins_and_one_that_diverges_does_no_harm(tuning):
    assert tuning.trials["learning_rate"].tolist() == [0.02, 1e-6, 1e30]
    assert tuning.trials["auc"].isna().tolist() == [False, False, True]
    assert ta.Config.load(tuning.path) == tuning.config
    assert tuning.name == "fm:learning_rate=0.02"


@pytest.mark.slow
def test_training_with_its_config_gives_the_best_trial(tuning):
    metrics = ta.Estimator(config=tuning.path).fit().metrics
    assert metrics["validation"]["auc"] == pytest.approx(tuning.trials["auc"].iloc[0])


@pytest.mark.slow
def test_a_search_with_other_settings_is_not_resumed(tuning):
    with pytest.raises(ta.InputError, match="search with another `epochs`"):
        ta.tune(tuning.config.data, out=tuning.path.parent, **SEARCH | {"epochs": 3})


@pytest.mark.slow
def test_the_test_part_has_no_say(tuning, log, tmp_path):
    is_test = log["timestamp"] >= log["timestamp"].nlargest(720).min()
    other = ta.tune(log.assign(label=log["label"] ^ is_test), out=tmp_path, **SEARCH)
    assert other.trials.equals(tuning.trials)


@pytest.mark.slow
def test_the_command_writes_a_config_for_the_pipeline(log, cli, tmp_path):
    pytest.importorskip("tfx")
    log.to_csv(tmp_path / "log.csv", index=False)
    flags = ["--model=embedding-mlp", "--item-feature=category", "--epochs=3", "--trials=2"]
    tuned = cli(
        "tune", tmp_path / "log.csv", *flags, "--search=embedding-dim=8,16", "--out", tmp_path / "t"
    )
    assert tuned.stdout.split()[:3] == ["trial", "embedding_dim", "auc"]
    result = cli(
        "pipeline", "run", "--config", tmp_path / "t/config.yaml", "--root", tmp_path / "p"
    )
    assert result.exit_code == 0, result.output
    manifest = (tmp_path / "p/serving/embedding-mlp/1/assets.extra/tfattnrec.json").read_text()
    assert f'"embedding_dim": {tuned.stdout.split()[4]},' in manifest
