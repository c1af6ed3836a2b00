"""The commands, each in a process of its own."""

import io
import json
import subprocess
import sys

import pandas as pd
import pytest

from tfattnrec.data.writing import write_csv
from tfattnrec.serving import Client
from tfattnrec.testing import synthetic_log


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cli")
    log = synthetic_log(users=100).rename(columns={"label": "clicked", "user_id": "who"})
    log.to_csv(folder / "log.csv", index=False)
    log.assign(clicked=log["clicked"].mask(log.index == 7, 2)).to_csv(
        folder / "bad.csv", index=False
    )
    return folder


@pytest.fixture(scope="module")
def command(python, folder):
    return lambda line: python("-m", "tfattnrec", *line.split(), cwd=folder)


FLAGS = "--model embedding-mlp --user who --label clicked --item-feature category --epochs 2"


@pytest.fixture(scope="module")
def trained(command):
    return command(f"train log.csv {FLAGS} --set embedding_dim=8 --out run")


def test_train_prints_results_and_progress_but_no_noise(trained, folder):
    assert trained.returncode == 0, trained.stderr
    auc = json.loads((folder / "run/metrics.json").read_text())["test"]["auc"]
    assert trained.stdout.splitlines()[1].split()[:2] == ["embedding-mlp", f"{auc:.4f}"]
    starts = [line.split()[0] for line in trained.stderr.splitlines()]
    assert starts == ["2,400", "Features:", "Epoch", "Epoch", "Keeping", "Saved"]
    assert "embedding_dim: 8" in (folder / "run/config.yaml").read_text()


def test_predict_and_serve_agree_with_training(trained, command, folder):
    scored = pd.read_csv(io.StringIO(command("predict run log.csv").stdout))
    both = pd.read_csv(folder / "run/predictions.csv").merge(scored, on=["who", "timestamp"])
    assert len(both) == 240
    assert both["score_x"].tolist() == pytest.approx(both["score_y"].tolist(), rel=1e-4)

    arguments = [sys.executable, "-m", "tfattnrec", "serve", "run/export", "--name=m", "--port=0"]
    with subprocess.Popen(arguments, cwd=folder, stderr=subprocess.PIPE, text=True) as server:
        try:
            with Client(server.stderr.readline().split()[-1], "m") as client:
                scores = client.rank(user="u0", candidates=scored["item_id"][:1], history_labels=[])
        finally:
            server.terminate()
    assert scores == pytest.approx(scored["score"][:1].tolist(), rel=1e-4)
    assert server.returncode == 0


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"train bad.csv {FLAGS} --out run --overwrite", "bad.csv, row 9, column 'clicked'"),
        (f"train log.csv {FLAGS} --out run", "already holds a run"),
        ("train log.csv --set epochs --out run", "KEY=VALUE"),
        ("predict run missing.csv", "There is no file at missing.csv"),
    ],
)
def test_a_mistake_gives_one_line_and_status_2_and_harms_no_run(
    trained, command, folder, line, message
):
    before = (folder / "run/metrics.json").stat().st_mtime_ns
    result = command(line)
    assert (result.returncode, result.stdout, len(result.stderr.splitlines())) == (2, "", 1)
    assert message in result.stderr
    assert (folder / "run/metrics.json").stat().st_mtime_ns == before


def test_models_are_listed(command):
    listed = {entry["name"]: entry["task"] for entry in json.loads(command("models --json").stdout)}
    assert listed.items() >= {"din": "ranking", "embedding-mlp": "ranking"}.items()


@pytest.mark.slow
def test_one_seed_gives_one_result_across_processes(trained, command, folder):
    command("train --config run/config.yaml --out again")
    first, second = ((folder / run / "predictions.csv").read_text() for run in ("run", "again"))
    assert first == second


def test_text_in_our_csv_files_is_never_a_formula():
    rows = pd.DataFrame({"=name": ["=1+1", "@a", "-2.5", "-x", None], "list": [["+a", "b"]] * 5})
    written = io.StringIO()
    write_csv(rows, written)
    cells = [line.split(",") for line in written.getvalue().splitlines()]
    assert [row[0] for row in cells] == ["'=name", "'=1+1", "'@a", "-2.5", "'-x", ""]
    assert cells[1][1] == "'+a|b"
