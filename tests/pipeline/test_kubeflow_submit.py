"""`pipeline submit`, through the real kfp client to a stand-in for the server on loopback."""

import json
import os
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import urlsplit

import pytest
import yaml

import tfattnrec as ta

pytest.importorskip("tfx")

import kfp

from tfattnrec.pipeline.kubeflow import compile_pipeline


class Handler(BaseHTTPRequestHandler):
    """The routes of Kubeflow Pipelines' v2beta1 API that a submission takes."""

    def do_GET(self):
        kind = self.route()
        self.reply({} if kind == "healthz" else {kind: self.server.stored[kind]})

    def do_POST(self):
        kind = self.route()
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if kind.endswith(":disable"):
            number = int(kind.removeprefix("recurringRuns/").removesuffix(":disable"))
            self.server.stored["recurringRuns"][number - 1]["status"] = "DISABLED"
            return self.reply({})
        key = {"experiments": "experiment_id", "runs": "run_id"}.get(kind, "recurring_run_id")
        stored = self.server.stored[kind]
        stored.append(json.loads(body) | {key: str(len(stored) + 1), "status": "ENABLED"})
        return self.reply(stored[-1])

    def route(self):
        self.server.tokens.append(self.headers.get("Authorization"))
        kind = urlsplit(self.path).path.removeprefix("/pipeline/apis/v2beta1/")
        return kind.replace("recurringruns", "recurringRuns")

    def reply(self, values):
        status, body = self.server.answer or (200, json.dumps(values))
        self.send_response(status)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.stored = {"experiments": [], "runs": [], "recurringRuns": []}
        server.tokens, server.answer = [], None
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def spec(tmp_path_factory):
    path = tmp_path_factory.mktemp("spec") / "spec.yaml"
    cluster = {"root": "/mnt/x", "image": "tfattnrec"}
    compile_pipeline(ta.Config(data="log.csv").updated({"pipeline.kubeflow": cluster}), path)
    return path


@pytest.fixture
def submit(cli, spec, server, tmp_path, monkeypatch):
    monkeypatch.setattr(kfp.Client, "_LOCAL_KFP_CONTEXT", str(tmp_path / "no login.json"))
    host = f"--host=http://127.0.0.1:{server.server_port}/pipeline"
    return lambda *flags, spec=spec: cli("pipeline", "submit", spec, host, *flags)


def test_a_run_carries_the_whole_spec(submit, server, spec, tmp_path):
    (tmp_path / "token").write_text("abc\n")
    flags = ["--namespace=team", "--service-account=trainer", f"--token-file={tmp_path}/token"]
    result = submit("--data=monday.csv", *flags)
    assert (result.exit_code, result.stdout) == (0, "1\n"), result.output
    (experiment,), (run,) = server.stored["experiments"], server.stored["runs"]
    assert (experiment["display_name"], experiment["namespace"]) == ("tfattnrec", "team")
    assert (run["experiment_id"], run["service_account"]) == ("1", "trainer")
    assert run["runtime_config"]["parameters"] == {"data": "monday.csv"}
    sent = run["pipeline_spec"]
    assert [sent["pipeline_spec"], sent["platform_spec"]] == [*yaml.safe_load_all(spec.read_text())]
    assert set(server.tokens) == {"Bearer abc"}


def test_a_recurring_run_never_overlaps_itself_or_the_one_that_it_replaces(submit, server):
    assert submit("--cron=0 3 * * *").stdout == "1\n"
    assert submit("--cron=@daily", "--name=other").stdout == "2\n"
    assert submit("--cron=0 30 4 * * *").stdout == "3\n"
    recurring = server.stored["recurringRuns"]
    crons = [each["trigger"]["cron_schedule"]["cron"] for each in recurring]
    assert crons == ["0 0 3 * * *", "@daily", "0 30 4 * * *"]
    assert [each["status"] for each in recurring] == ["DISABLED", "ENABLED", "ENABLED"]
    assert all(
        (int(each["max_concurrency"]), each["no_catchup"]) == (1, True) for each in recurring
    )
    assert recurring[0]["runtime_config"]["parameters"] == {"data": "/mnt/x/log.csv"}
    assert (len(server.stored["experiments"]), server.stored["runs"]) == (1, [])


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--host=", "Give --host as"),
        ("--host=localhost", "Give --host as"),
        (f"--token-file={__file__}", "the token alone"),
        ("--cron=daily", "five fields"),
        ("--data=gs://logs/log.csv", "must be a path on the tasks' volume"),
    ],
)
def test_a_mistake_sends_nothing(submit, server, flag, message):
    result = submit(flag)
    assert (result.exit_code, server.tokens) == (2, [])
    assert message in result.stderr


def test_a_file_that_is_no_spec(submit, tmp_path):
    (tmp_path / "config.yaml").write_text("model: din")
    assert "is not a .yaml that" in submit(spec=tmp_path / "config.yaml").stderr


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ((403, '{"message": "User is not authorized"}'), "403 User is not authorized. Check"),
        ((404, "<html>"), "404 Not Found."),
        ((200, "<html>Log in</html>"), "did not answer as Kubeflow Pipelines does"),
    ],
)
def test_a_refusal_is_one_message(submit, server, answer, message):
    server.answer = answer
    result = submit("--namespace=team")
    assert result.exit_code == 2
    assert message in result.stderr


def test_a_server_that_is_down(submit):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        result = submit(f"--host=http://127.0.0.1:{closed.getsockname()[1]}")
    assert result.exit_code == 2
    assert "Cannot reach Kubeflow Pipelines" in result.stderr


WATCHED = """
import sys

def watch(event, details):
    if event == "socket.getaddrinfo" and details[0] != "127.0.0.1":
        reach = details[0]
    elif event == "socket.connect" and details[1] != ("127.0.0.1", int(port)):
        reach = details[1]
    elif event == "open" and any(part in str(details[0]) for part in (".kube", ".config/gcloud")):
        reach = details[0]
    else:
        return
    print("reached for", reach)
    raise PermissionError(reach)

port = sys.argv.pop()
sys.addaudithook(watch)
from tfattnrec.cli import main
main([*sys.argv[1:], f"--host=http://127.0.0.1:{port}/pipeline"])
"""


@pytest.mark.slow
def test_nothing_but_the_host_is_reached_for(server, spec, python, tmp_path):
    """The hook stops any other look-up, connection or reading of credentials before it happens."""
    (tmp_path / ".kube").mkdir()
    (tmp_path / ".kube/config").write_text("{}")
    home = os.environ | {"HOME": str(tmp_path)}
    result = python("-c", WATCHED, "pipeline", "submit", spec, server.server_port, env=home)
    assert (result.returncode, result.stdout) == (0, "1\n"), result.stderr
