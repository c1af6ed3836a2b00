"""One explanation, asked for in Python, on the command line and over gRPC."""

import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import tfattnrec as ta
from tfattnrec import report, runs
from tfattnrec.cli.console import echo_explanation
from tfattnrec.data.catalogues import extended, joined_catalogues
from tfattnrec.serving import Client, Server
from tfattnrec.tasks import get_task
from tfattnrec.tasks.candidates.breakdown import slices

TITLES = {"1": "Léon, 東京", "2": "<b>Two</b>", "3": None, "5": " Five\n(1995)", "7": "\x1b[31mred"}


@pytest.fixture(scope="module")
def titled(log):
    items = pd.DataFrame({"item_id": list(TITLES), "Title": list(TITLES.values())})
    settings = {"features": "device", "item_features": "category", "history_features": "dwell"}
    return ta.Estimator("din", epochs=3, **settings).fit(log, items=items)


@pytest.fixture(scope="module")
def folder(titled, tmp_path_factory):
    return titled.save(tmp_path_factory.mktemp("explain") / "run")


def test_python_the_command_and_the_server_say_the_same(titled, folder, cli):
    columns = {"item_id": [1, 2, 3, "new"], "label": [1, 0, 1, 1], "dwell": [1.5, None, 30, 2]}
    history = pd.DataFrame(columns).assign(timestamp=[100, 200, 300, 400], user_id="u1")
    request = {"history": history, "item": 5, "time": 500, "features": {"device": "phone"}}
    expected = titled.explain(**request)
    assert (expected["item"], expected["title"]) == ("5", "Five (1995)")
    assert [e["title"] for e in expected["events"]] == ["Léon, 東京", "<b>Two</b>", "3", "new"]

    with Server(folder / "export", "m", port=0) as server, Client(server.address, "m") as client:
        served = client.explain(**request)
    flags = (
        "--history 1,2,3,new --history-labels 1,0,1,1 --history-times 100,200,300,400 --time 500"
    )
    flags += " --item 5 --user u1 --feature device=phone --history-feature dwell=1.5,,30,2 --json"
    printed = json.loads(cli("explain", folder, *flags.split()).stdout)
    for other in (served, printed):
        assert other["events"] == [pytest.approx(e, abs=1e-6) for e in expected["events"]]
        assert other | {"events": 0} == pytest.approx(expected | {"events": 0}, abs=1e-6)


def test_the_command_prints_a_table_and_draws_a_plot(folder, cli, tmp_path):
    arguments = ["explain", folder, "--history=1,7", "--item=5", "--plot", tmp_path / "why.png"]
    lines = cli(*arguments).stdout.splitlines()
    assert lines[0].startswith("Five (1995) scores 0.")
    table = lines[2:-2] if "only the size counts" in lines[-1] else lines[2:]
    assert [line.split()[0] for line in table] == ["event", "Léon,", r"\x1b[31mred"]
    assert (tmp_path / "why.png").read_bytes().startswith(b"\x89PNG")
    again = cli(*arguments)
    assert (again.exit_code, "must name a new" in again.stderr) == (2, True)


@pytest.mark.parametrize("weight", [-0.2, 0.2, None])
def test_only_a_negative_weight_gets_a_note_on_its_sign(weight, capsys):
    events = [{"item": "a", "attention": weight, "effect": 0.1}]
    echo_explanation({"item": "x", "score": 0.5, "events": events})
    assert ("only the size counts" in capsys.readouterr().out) == (weight == -0.2)


def test_an_effect_is_what_predict_loses_without_the_event(titled, log):
    *_, row = (rows := log[log["user_id"] == "u3"][:8]).index

    def score(rows):
        return titled.predict(rows)["score"][row]

    found = titled.explain(
        rows[:-1], rows["item_id"][row], features={"device": rows["device"][row]}
    )
    assert found["score"] == pytest.approx(score(rows), abs=1e-6)
    assert found["events"][2]["effect"] == pytest.approx(
        score(rows) - score(rows.drop(rows.index[2])), abs=1e-6
    )


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"history": "1,2"}, "history must be a list"),
        ({"history": range(1001)}, "at most 1,000"),
        ({"item": None}, "id is missing"),
        ({"history_labels": [1, 0]}, "has 2 values"),
        ({"features": {"devise": "x"}}, "Did you mean 'device'"),
    ],
)
def test_a_bad_request_is_refused(titled, request_, message):
    with pytest.raises(ta.InputError, match=message):
        titled.explain(**{"history": [1], "item": 2, **request_})


def test_titles_stay_with_their_items_as_a_catalogue_grows(titled):
    items, ids = titled.model.schema.items, titled.model.schema.of("item")[:1]
    new = np.array(["new", "5"], object)
    plain = type(items).of(new, {"item_id": new})
    only_new = type(items).of(new[:1], {"item_id": new[:1]})
    for grown in (extended(items, only_new, ids), joined_catalogues(plain, items, ids, ids)):
        titles = dict(zip(grown.ids, grown.titles, strict=True))
        assert (titles["2"], titles["new"]) == ("<b>Two</b>", "")


def test_the_examples_of_a_run_are_real_test_samples(titled, folder):
    examples = json.loads((folder / "examples.json").read_text())
    assert [each["clicked"] for each in examples["explained"]] == [True, True, False]
    rows = titled.predictions.set_index(["timestamp", "item_id"])
    for each in examples["explained"]:
        row = rows.loc[each["time"], each["item"]]
        assert (each["score"], each["clicked"]) == (pytest.approx(row["score"], 1e-4), row["label"])
        assert all(event["time"] < each["time"] for event in each["events"])
    assert len({each["item"] for each in examples["candidates"]}) == 8


def test_a_loaded_run_is_saved_with_the_same_report(folder, tmp_path):
    again = ta.Estimator.load(folder).save(tmp_path / "again")
    assert (again / "report.html").read_text() == (folder / "report.html").read_text()


def test_slices_and_calibration_are_those_of_the_test_rows(titled, log):
    rows, metrics = titled.predictions, titled.metrics
    trained = log.nsmallest(5760, "timestamp")
    clicks = log.assign(clicks=log.groupby("user_id")["label"].cumsum() - log["label"])
    rows = rows.merge(clicks[["user_id", "timestamp", "clicks"]])
    expected = {
        ("history_length", "2 to 4"): rows["clicks"].between(2, 4),
        ("user", "new"): ~rows["user_id"].isin(trained["user_id"]),
    }
    for (way, name), chosen in expected.items():
        found = metrics["slices"][way][name]
        assert found["samples"] == chosen.sum()
        assert found["auc"] == pytest.approx(
            roc_auc_score(rows["label"][chosen], rows["score"][chosen])
        )

    deciles = rows.groupby(pd.qcut(rows["score"], 10, labels=False))[["score", "label"]].mean()
    curve = pd.DataFrame(metrics["calibration"])
    assert curve[["score", "rate"]].to_numpy() == pytest.approx(deciles.to_numpy(), abs=1e-5)


def test_each_class_of_popularity_has_a_third_of_the_training_events():
    events = (0, 30, 1, 10, 10, 9, 10, 10, 10)
    columns = SimpleNamespace(has_history=False, user=None)
    schema = SimpleNamespace(columns=columns, items=SimpleNamespace(events=events))
    found = slices(pd.DataFrame({"item": [1, 2, 3, 4, 5, 7]}), schema)["item_popularity"]
    assert found.tolist() == ["new", "new", "head", "tail", "middle", "tail"]


def test_rows_without_weight_have_no_metrics():
    rows = pd.DataFrame({"label": [0, 1], "score": 0.5, "request_score": 0.5, "group": 1})
    assert set(get_task("ranking").measure(rows.assign(sample_weight=0.0), None).values()) == {None}


def test_a_title_may_stand_on_one_of_an_items_rows_and_users_have_none(log):
    items = pd.DataFrame(
        {"item_id": 1, "region": [0, 1], "f0": 0.5, "title": [b"caf\xc3\xa9", b""]}
    )
    survey = ta.Events(log, items=items, users=log[["user_id"]].assign(title="Dr")).survey
    assert (set(survey.items.titles), survey.users.titles) == ({"", "café"}, ())


@pytest.mark.slow
def test_a_heavy_user_is_studied_only_as_far_as_the_model_reads(log):
    heavy = log[["item_id", "timestamp"]].assign(user_id="u")
    *_, test = ta.Events(heavy, history_length=6).split("pairwise")
    assert next(test.batches(1))[0]["history_length"] > 6000
    model = ta.models.NAIS(test.schema)
    model.build()
    examples = get_task("pairwise").study(model, test).examples
    assert [len(each["events"]) for each in examples["explained"]] == [6, 6, 6]


def test_a_fault_in_the_report_does_not_lose_the_run(titled, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(report, "run_report", lambda run: 1 / 0)
    runs.write(tmp_path, runs.Run(titled.model, titled.config, titled.metrics, {}))
    assert "report could not be made" in caplog.text
    assert runs.read(tmp_path).metrics == titled.metrics
