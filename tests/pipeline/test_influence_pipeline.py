"""The real TFX pipeline, with tables of friends and members and with texts."""

import shutil

import pytest

import tfattnrec as ta
from tfattnrec.serving import Client, Server
from tfattnrec.testing import needed_by
from tfattnrec.testing.checks import assert_same

pytest.importorskip("tfx")

from tfattnrec.pipeline import run_locally
from tfattnrec.pipeline.trainer import read_parts


@pytest.mark.slow
@pytest.mark.parametrize("name", ["dgrec", "danser", "mosan", "dadm", "multimodal-fusion"])
def test_side_tables_reach_the_trainer_and_the_export(name, log, tmp_path):
    kind, folder = ta.models.get_model(name), tmp_path / "files"
    log = log.assign(rating=log["label"] + log["price"] // 30, title="about " + log["category"])
    settings = {"data": log, **needed_by(kind, log)}
    if name == "dadm":
        settings["item_features"] = ["title:text"]
    if name == "mosan":
        own = log.merge(settings["members"].drop_duplicates("user_id")).drop(columns="user_id")
        settings |= {"member_events": own.assign(item_id=own["item_id"][::-1].array)}
    if "members" in settings or name == "multimodal-fusion":
        settings |= {"time": "none", "exclude_seen": False}
    folder.mkdir()
    for key in settings.keys() & ta.config.PATH_KEYS:
        settings[key].to_csv(folder / f"{key}.csv", index=False)
        settings[key] = folder / f"{key}.csv"
    config = ta.Config().updated({"model": name, "epochs": 6, **settings})
    outcome = run_locally(config, tmp_path / "root")
    assert outcome.objections == []
    for metric in outcome.slices["all"].keys() & outcome.metrics["test"].keys():
        assert outcome.slices["all"][metric] == pytest.approx(
            outcome.metrics["test"][metric], abs=2e-3
        )

    expected = ta.Events(**settings, task=kind.task_name).split()[0].schema
    shutil.rmtree(folder)
    graph = str(outcome.artifacts["Transform.transform_graph"])
    schema = read_parts(outcome.artifacts["ExampleGen.examples"], graph, config)[0].schema
    for part in ("friends", "interactions", "groups", "members", "calendar", "tables"):
        assert getattr(schema, part) == getattr(expected, part), part

    in_python = ta.Estimator.load(outcome.run_folder).explain(user="u4", item="6")
    with Server(outcome.pushed.parent, "m", 0) as server, Client(server.address, "m") as client:
        served = client.explain(user="u4", item="6")
    assert_same(served["score"], in_python["score"])
    assert len(served[kind.source_kind]) == len(in_python[kind.source_kind]) > 1
