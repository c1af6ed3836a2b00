from pathlib import Path

import pytest

import tfattnrec as ta
from scripts import configuration_page
from tfattnrec.cli.options import to_config
from tfattnrec.config import FeatureConfig
from tfattnrec.models.configured import model_class

REPOSITORY = Path(__file__).parents[1]


def test_flags_override_the_file_and_paths_follow_the_file(tmp_path):
    (tmp_path / "c.yaml").write_text(
        "data: log.csv\nepochs: 3\nseed: 5\nlabel: none\nembedding_dim: 8\n"
        "features: [tab, {name: price, type: numeric, width: 4}]\npipeline: {min_auc: 0.7}\n"
    )
    assignments = ("hidden_units=64,32", "learning-rate=1e-3", "pipeline.max_auc_drop=0")
    config = to_config(tmp_path / "c.yaml", assignments, epochs=9, seed=None, features=())
    assert (config.epochs, config.seed, config.label, config.learning_rate) == (9, 5, None, 0.001)
    assert config.data == str(tmp_path / "log.csv")
    assert config.features[1] == FeatureConfig.model_validate("price:numeric:4")
    assert (config.pipeline.min_auc, config.pipeline.max_auc_drop) == (0.7, 0)
    options = model_class(config).Options.parse(config.options)
    assert (options.embedding_dim, options.hidden_units) == (8, (64, 32))

    (tmp_path / "again.yaml").write_text(config.to_yaml())
    assert ta.Config.load(tmp_path / "again.yaml") == config


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("epoch: 3", "Unknown setting 'epoch' for din. Did you mean 'epochs'"),
        ("pipeline: {min_acu: 1}", "Unknown setting 'pipeline.min_acu'"),
        ("model: DIN", "Did you mean 'din'"),
        ("task: tagging", "din has no task 'tagging'"),
        ("epochs: 0", "'epochs' is 0"),
        ("split: [0.5, 0.1, 0.1]", "add up to 1"),
        ("features: [price:float]", "'categorical', 'multi', 'numeric', 'vector' or 'text'"),
        ("seed: 1\nseed: 2", "'seed' appears twice"),
        ("version: 2", "has format 2"),
        ("- a list", "must hold settings"),
        ("a: [", "Cannot read"),
    ],
)
def test_a_bad_config_gets_one_message(tmp_path, text, message):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(ta.InputError, match=message):
        ta.Estimator(config=tmp_path / "c.yaml")


@pytest.mark.parametrize("path", sorted(REPOSITORY.glob("pipelines/*.yaml")), ids=lambda p: p.name)
def test_the_example_configs_are_valid(path):
    config = ta.Config.load(path, local=False)
    assert f"model: {model_class(config).registered_name}\n" in path.read_text()


def test_a_change_deep_in_a_group_keeps_its_neighbours():
    config = ta.Config().updated({"pipeline": {"min_auc": 0.7, "kubeflow": {"volume": "logs"}}})
    changed = config.updated({"pipeline.kubeflow.gpus": 2, "hash_buckets.page.id": 8})
    cluster = changed.pipeline.kubeflow
    assert (changed.pipeline.min_auc, cluster.volume, cluster.gpus) == (0.7, "logs", 2)
    assert changed.hash_buckets == {"page.id": 8}


def test_a_blank_label_is_not_no_label(tmp_path):
    (tmp_path / "c.yaml").write_text("label:\n")
    assert ta.Config.load(tmp_path / "c.yaml").label == "auto"


def test_the_reference_is_current_and_has_every_setting():
    page = (REPOSITORY / "docs/configuration.md").read_text()
    assert page == configuration_page.page(), "Run `make docs`."
    keys = ta.Config.model_fields.keys() - {"pipeline"}
    assert [key for key in keys if f"`{key}`" not in page] == []
