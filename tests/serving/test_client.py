import shutil
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from tensorflow_serving.apis import prediction_service_pb2_grpc as service

import tfattnrec as ta
from tfattnrec.serving import TLS, Client, Server, ServingError
from tfattnrec.serving.frames import Frames
from tfattnrec.testing.checks import assert_differ, assert_same

Code = grpc.StatusCode
REQUEST = {"candidates": [1, 2], "history": [3]}


@pytest.fixture(scope="module")
def server(run_folder):
    with Server(run_folder / "export", "din", port=0) as server:
        yield server


@pytest.fixture
def client(server):
    with Client(server.address, "din", timeout=60) as client:
        yield client


@pytest.fixture(scope="module")
def rows(log):
    """Two users' events, some of them with an item that the model does not know."""
    rows = log[log["user_id"].isin(["u3", "u299"])].copy()
    rows.loc[rows.index[[2, 9, 30]], "item_id"] = ["new a", "new b", "new c"]
    return rows


@pytest.fixture(scope="module")
def expected(estimator, rows):
    return estimator.predict(rows)["score"]


def before(row, rows):
    return rows[(rows["user_id"] == row.user_id) & (rows["timestamp"] < row.timestamp)]


# Answers


def test_rows_of_the_log_give_the_whole_request(client, rows, expected):
    last = rows.assign(timestamp=pd.to_datetime(rows["timestamp"], unit="s").astype(str))[:12]
    history, candidates = last[:-1], last[-1:]
    assert_same(client.rank(history=history, candidates=candidates), expected[11:12])
    for other, message in [(last[-2:], "one time, but candidates has 2"), (rows[-1:], "two users")]:
        with pytest.raises(ta.InputError, match=message):
            client.rank(history=history, candidates=other)


def test_no_part_of_a_request_is_dropped_without_a_word(client):
    row = {"item": 1, "history": [2]}
    by_either_name = client.predict([row | {"user": "u4"}, row | {"user_id": "u4"}, row])
    assert by_either_name[0] == pytest.approx(by_either_name[1])
    assert by_either_name[0] != pytest.approx(by_either_name[2])
    with pytest.raises(ta.InputError, match="each of the features a column of its own"):
        client.predict([row | {"features": {"device": "phone"}}])
    with pytest.raises(ta.InputError, match="Did you mean 'history_labels'"):
        client.recommend(history=[1], histroy_labels=[1])


def test_plain_values_score_as_in_the_estimator(client, rows, expected):
    new = rows.iloc[[2, 9, 30]].set_index("item_id")[["category", "tags", "price", "look"]]
    served = []
    for row in rows.itertuples():
        past = before(row, rows)
        served += client.rank(
            user=row.user_id,
            candidates=[int(row.item_id) if row.item_id.isdigit() else row.item_id],
            history=past["item_id"],
            history_labels=past["label"],
            history_times=pd.to_datetime(past["timestamp"], unit="s"),
            time=row.timestamp * 1000,
            features={"device": row.device, "battery": row.battery, "slot": [row.slot]},
            history_features={"dwell": past["dwell"]},
            item_features=new.to_dict("index"),
        )
    assert_same(served, expected)


def test_rows_of_the_log_score_as_in_the_estimator(client, rows, expected):
    served = []
    for row in rows.itertuples():
        served += client.rank(
            user=row.user_id,
            candidates=rows.loc[[row.Index]],
            history=before(row, rows).rename(columns=str.upper),
            time=row.timestamp,
            features={"device": row.device, "battery": row.battery},
        )
    assert_same(served, expected)


def test_a_known_item_keeps_its_values_and_a_new_one_need_not_bring_all(client):
    table = pd.DataFrame({"item_id": [1, "new"], "category": "c2", "price": [pd.NA, None]})
    request = {"candidates": [1, "new"], "history": [2, 6]}
    plain, described = client.rank(**request), client.rank(**request, item_features=table)
    assert described[0] == plain[0]
    assert_differ(described[1], plain[1])
    assert described == client.rank(**request, item_features={"new": {"category": "c2"}})


def test_predict_scores_each_row_with_its_own_history(client, log, estimator):
    rows = log[log["user_id"] == "u3"].copy()
    rows.loc[rows.index[-1], "item_id"] = "new"
    lists = {"history": "item_id", "history_labels": "label", "history_times": "timestamp"}
    asked = rows.assign(
        **{
            name: [before(row, rows)[column].tolist() for row in rows.itertuples()]
            for name, column in (lists | {"history_feature_dwell": "dwell"}).items()
        }
    )
    scored = client.predict(asked, batch_size=10)
    assert_same(scored["score"], estimator.predict(rows)["score"])
    assert scored.drop(columns="score").equals(asked)
    assert client.predict(asked[:0]).empty


def test_predict_takes_dicts_that_leave_out_different_parts(client):
    big = 2**60 + 1
    scores = client.predict(
        [
            {"item": 1, "history": [2, 3, 4], "user": big},
            {"item": 5, "history": [6], "history_labels": [0], "history_feature_dwell": [3.0]},
            {"item": "new", "history": [], "category": "c1", "device": "phone", "slot": 2},
        ]
    )
    alone = [
        client.rank(candidates=[1], history=[2, 3, 4], user=big),
        client.rank(
            candidates=[5], history=[6], history_labels=[0], history_features={"dwell": [3]}
        ),
        client.rank(
            candidates=["new"],
            item_features={"new": {"category": "c1"}},
            features={"device": "phone", "slot": [2]},
        ),
    ]
    assert_same(scores, np.ravel(alone))


def test_explain_speaks_in_the_callers_ids(client, log):
    history = log[log["user_id"] == "u3"][:6].assign(label=[1, 1, 0, 1, 1, 1])
    request = {"user": "u3", "item_features": {"new": {"category": "c1"}}}

    def score(history):
        return client.rank(candidates=["new"], history=history, features={"slot": [1]}, **request)[
            0
        ]

    answer = client.explain(history=history, item="new", features={"slot": 1}, **request)
    events = pd.DataFrame(answer["events"])
    assert events.columns.tolist() == ["item", "label", "time", "attention", "effect"]
    assert events["item"].tolist() == history["item_id"].tolist()
    assert (events["attention"] != 0).tolist() == [True, True, False, True, True, True]
    assert_same(answer["score"], score(history))
    without = [score(history.drop(label)) for label in history.index]
    assert_allclose(events["effect"], answer["score"] - np.array(without), atol=1e-5)
    assert client.explain(history=[], item=1)["events"] == []


def test_recommend_takes_a_dataframe(client, log):
    history = log[log["user_id"] == "u3"][["item_id", "label"]]
    listed = client.recommend(history=history, k=3)
    assert listed == client.recommend(
        history=history["item_id"], history_labels=history["label"], k=3
    )
    assert listed != client.recommend(history=history["item_id"], k=3)


def test_the_limits_themselves_are_allowed(client):
    assert client.rank(candidates=[]) == []
    assert len(client.rank(candidates=range(500), history=range(5000))) == 500
    assert len(client.rank(candidates=range(20_000))) == 20_000
    assert len(client.explain(history=range(1000), item=1)["events"]) == 1000


def test_threads_share_a_client(client):
    def ask(item):
        return client.rank(candidates=[item], features={"device": "phone"})

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(ask, range(12))) == list(map(ask, range(12)))


def test_it_loads_no_model_code(server, client, python):
    code = (
        "import sys; from tfattnrec.serving import Client\n"
        f"print(Client({server.address!r}, 'din', 60).predict([{{'item': 1, 'history': [3]}}]))\n"
        "ours = [f'tfattnrec.{x}' for x in ('models', 'tasks', 'layers', 'data', 'backend')]\n"
        "print([name for name in (*ours, 'tensorflow_recommenders') if name in sys.modules])"
    )
    result = python("-c", code)
    assert result.stdout == f"{client.predict([{'item': 1, 'history': [3]}])}\n[]\n", result.stderr


# Bad input


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"history": "a,b"}, "history must be a list"),
        ({"history": [[1, 2]]}, "An id in history must be text or a number"),
        ({"candidates": range(20_001)}, "20,001 ids in candidates, and the limit is 20,000"),
        ({"candidates": [1, None]}, "id of candidate 1 is missing"),
        ({"history": {1, 2}}, "history must be a list"),
        ({"features": {"device": ["phone", "desk"]}}, "feature 'device' must be text or a number"),
        ({"history": [1], "history_labels": [1, 0]}, "has 2 values, but history has 1"),
        ({"history": [1], "history_labels": [4]}, "must be 0 or 1"),
        ({"history": [1], "history_labels": [pd.NA]}, "must be 0 or 1"),
        ({"history": [1, 2], "history_times": [9, 1]}, "history_times must be in order"),
        ({"history": [1], "history_times": [pd.NaT]}, "history_times takes a Unix time"),
        ({"time": "noon"}, "time takes a Unix time or a datetime, or ISO text, not 'noon'"),
        ({"time": 1e30}, "time takes a Unix time"),
        ({"features": {"devise": "phone"}}, "Did you mean 'device'"),
        ({"features": ["device"]}, "features must be a dict"),
        ({"features": {"battery": "full"}}, "'battery' must be a number"),
        ({"features": {"slot": [1, 2]}}, "but candidates has 1"),
        ({"features": {"price": 3}}, "It belongs in `item_features`"),
        ({"features": {"dwell": 3}}, "It belongs in `history_features`"),
        ({"item_features": {"x": {"prise": 3}}}, "Did you mean 'price'"),
        ({"item_features": {"x": {"look": [1, 2]}}}, "Item 'x': Feature 'look' must be 3 numbers"),
        ({"item_features": {"x": {"tags": ["a|b"]}}}, "Item 'x': Feature 'tags': a value in a"),
        ({"item_features": {"category": ["c1"]}}, r"item_features\['category'\] must be a dict"),
        ({"item_features": pd.DataFrame({"item_id": [1]})}, "no column of the model's item feat"),
        ({"above": [2]}, "trained without --slot"),
        ({"history": pd.DataFrame({"film": [1]})}, "history has no column 'item_id'"),
        ({"history": pd.DataFrame({"item_id": 1, "user_id": [1, 2]})}, "it has 2 users"),
        ({"history": pd.DataFrame({"item_id": [1], "labell": 1})}, "'labell'.*Call it 'label'"),
        ({"timeout": 0}, "timeout must be"),
    ],
)
def test_the_bad_argument_is_named(client, arguments, message):
    with pytest.raises(ta.InputError, match=message):
        client.rank(**{"candidates": [1]} | arguments)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([{"item": 1}], "need a column 'history'"),
        ([{"item": 1, "history": []}, {"history": []}], "Row 1: The item's id is missing"),
        ([{"item": 1, "history": "a,b"}], "Row 0: history must be a list"),
        (pd.DataFrame({"item": 1, "history": [[]], "battery": "x"}, ["a"]), "Row 'a': Feature"),
        ({"item": 1, "history": []}, "rows must be a list"),
    ],
)
def test_the_bad_row_is_named(client, rows, message):
    with pytest.raises(ta.InputError, match=message):
        client.predict(rows)


def test_a_history_too_long_to_explain_is_refused(client):
    with pytest.raises(ta.InputError, match="1,001 events, and at most 1,000"):
        client.explain(history=range(1001), item=1)


def test_a_derived_label_and_a_counter_of_days_are_not_misread(client):
    manifest = client.manifest()
    manifest["columns"] |= {"label": "stars", "label_rule": "stars>=4", "time_unit_seconds": 86400}
    history = pd.DataFrame({"item_id": ["a", "b"], "stars": [1, 5], "timestamp": [1, 2]})
    with pytest.raises(ta.InputError, match="label is stars>=4"):
        Frames(manifest).unpacked({"history": history})
    parts = Frames(manifest).unpacked({"history": history.assign(history_labels=[0, 1])})
    assert (parts["history_labels"], parts["history_times"]) == ([0, 1], [86_400, 172_800])
    frame = pd.DataFrame({"item": 1, "timestamp": 2, "history": [["a"]], "history_times": [[1]]})
    (row,) = Frames(manifest).rows(frame)
    assert (row["history_times"], row["time"]) == ([86_400], 172_800)


def test_item_features_given_apart_override_a_frames_value_by_value(client):
    frame = pd.DataFrame({"item_id": [700], "category": "c1", "price": 1.0})
    assert client.rank(candidates=frame, item_features={700: {"price": 90}}) == client.rank(
        candidates=frame.assign(price=90)
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"version": 1, "label": "stable"}, "not both"),
        ({"version": "stable"}, "version must be a whole number"),
        ({"label": 3}, "label must be text"),
        ({"retries": 5}, "retries must be from 0 to 4"),
        ({"timeout": None}, "timeout must be"),
        ({"tls": "ca.pem"}, "tls must be"),
        ({"tls": TLS(ca="no such file")}, "Cannot read the TLS ca no such file"),
        ({"tls": TLS(ca=__file__)}, "holds no certificate"),
        ({"tls": TLS(ca="-----BEGIN secret")}, "path of a file, not its content.$"),
        ({"tls": TLS(key=__file__)}, "both `certificate` and `key`"),
    ],
)
def test_the_bad_setting_is_named(settings, message):
    with pytest.raises(ta.InputError, match=message):
        Client("127.0.0.1:0", "din", **settings)


# The connection


class Front(service.PredictionServiceServicer):
    """Stands before a server, and lets `intercept` change or refuse each request."""

    def __init__(self, channel, intercept):
        self.stub, self.intercept = service.PredictionServiceStub(channel), intercept
        self.calls = 0

    def Predict(self, request, context):
        self.calls += 1
        self.intercept(request, context)
        try:
            return self.stub.Predict(request)
        except grpc.RpcError as error:
            context.abort(error.code(), error.details())


@contextmanager
def in_front_of(server, intercept=lambda *_: None, credentials=None, port=0):
    listener = grpc.server(ThreadPoolExecutor(2))
    with grpc.insecure_channel(server.address) as channel:
        front, address = Front(channel, intercept), f"127.0.0.1:{port}"
        service.add_PredictionServiceServicer_to_server(front, listener)
        if credentials:
            front.port = listener.add_secure_port(address, credentials)
        else:
            front.port = listener.add_insecure_port(address)
        front.address = f"127.0.0.1:{front.port}"
        listener.start()
        try:
            yield front
        finally:
            listener.stop(None).wait()


def failing(*codes):
    """Refuses the first requests, one with each code."""
    left = list(codes)
    return lambda _, context: left and context.abort(left.pop(0), "Not now.")


def ask(address, timeout=60, **settings):
    with Client(address, "din", timeout, **settings) as client:
        return client.rank(**REQUEST)


def refusal(address, **settings):
    with pytest.raises(ServingError) as error:
        ask(address, **settings)
    return error.value.code


def test_an_unavailable_server_is_asked_again(server):
    with in_front_of(server, failing(*[Code.UNAVAILABLE] * 2)) as front:
        assert ask(front.address) == ask(server.address)
    assert front.calls == 3


def test_a_large_request_is_sent_again_too(server):
    with (
        in_front_of(server, failing(Code.UNAVAILABLE)) as front,
        Client(front.address, "din", 60) as client,
    ):
        assert len(client.rank(candidates=["x" * 10_000] * 100)) == 100


@pytest.mark.parametrize(
    ("code", "retries", "attempts"),
    [
        (Code.UNAVAILABLE, 0, 1),
        (Code.UNAVAILABLE, 2, 3),
        (Code.INVALID_ARGUMENT, 2, 1),
        (Code.RESOURCE_EXHAUSTED, 2, 1),
        (Code.DEADLINE_EXCEEDED, 2, 1),
        (Code.INTERNAL, 2, 1),
    ],
)
def test_it_tries_again_only_where_that_can_help(server, code, retries, attempts):
    with in_front_of(server, failing(*[code] * 9)) as front:
        assert refusal(front.address, retries=retries) == code
    assert front.calls == attempts


def test_one_deadline_covers_all_retries(server):
    """Any one attempt would fit in it."""

    def fail_slowly(_, context):
        time.sleep(0.2)
        context.abort(Code.UNAVAILABLE, "Not now.")

    with (
        in_front_of(server, fail_slowly) as front,
        Client(front.address, "din", timeout=3600, retries=4) as client,
        pytest.raises(ServingError, match=f"din at {front.address}: DEADLINE_EXCEEDED"),
    ):
        client.rank(**REQUEST, timeout=0.7)


def test_one_deadline_covers_all_calls_of_a_predict(server):
    with (
        in_front_of(server, lambda *_: time.sleep(0.1)) as front,
        Client(front.address, "din", timeout=0.7) as client,
        pytest.raises(ServingError, match="DEADLINE_EXCEEDED"),
    ):
        client.predict([{"item": 1, "history": []}] * 10, batch_size=1)


def test_a_server_that_comes_back_is_found(server):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        port = unused.getsockname()[1]
        client = Client(f"127.0.0.1:{port}", "din", 60, retries=4)
        assert refusal(client.address, retries=1) == Code.UNAVAILABLE
    with client:
        for _ in range(2):
            with in_front_of(server, port=port):
                assert client.rank(**REQUEST) == ask(server.address)


def test_a_version_or_a_label_chooses_the_model(server):
    def resolve(request, context):
        spec = request.model_spec
        spec.version.value = {"stable": 1, "canary": 2}[spec.version_label]

    assert ask(server.address, version=1) == ask(server.address)
    assert refusal(server.address, version=2) == Code.NOT_FOUND
    assert refusal(server.address, label="unknown") == Code.INVALID_ARGUMENT
    with in_front_of(server, resolve) as front:
        assert refusal(front.address, label="canary") == Code.NOT_FOUND
        with Client(front.address, "din", 60, label="stable") as client:
            assert len(client.rank(**REQUEST, features={"device": "phone"})) == 2
    with Client(server.address, "other") as client, pytest.raises(ServingError, match="NOT_FOUND"):
        client.rank(**REQUEST)


def test_a_refusal_by_the_export_is_cut_to_its_rule(server):
    def spoil(request, _):
        request.inputs["history_length"].CopyFrom(tf.make_tensor_proto([7]))

    rule = "INVALID_ARGUMENT: history_length must be between 0 and the width of history$"
    with in_front_of(server, spoil) as front, pytest.raises(ServingError, match=rule):
        ask(front.address)


@pytest.mark.slow
def test_it_follows_a_version_with_other_features(log, run_folder, tmp_path):
    shutil.copytree(run_folder / "export/1", tmp_path / "1")
    schema = ta.Events(log, features=["dwell"]).split()[0].schema
    rows = [{"item": 1, "history": [2]}] * 2
    with (
        Server(tmp_path, "m", port=0, poll_seconds=0.02) as server,
        Client(server.address, "m", 60) as ranker,
        Client(server.address, "m", 60) as predictor,
    ):
        ranker.rank(**REQUEST, features={"device": "phone"})
        predictor.predict(rows)
        assert predictor.served_version() == 1
        ta.publish(ta.models.FM(schema), tmp_path)
        for _ in range(6000):
            if server.version == 2:
                break
            time.sleep(0.02)
        assert len(ranker.rank(**REQUEST, features={"dwell": 3.0})) == 2
        assert (len(predictor.predict(rows)), predictor.served_version()) == (2, 2)
        assert ranker.explain(history=[1], item=2)["events"][0]["attention"] is None
        with pytest.raises(ta.InputError, match="has no item features"):
            ranker.rank(**REQUEST, item_features={"new": {"price": 1}})


# TLS


@pytest.fixture(scope="module")
def keys(program, tmp_path_factory):
    """A folder with a certificate and a key for each party, each signed by itself."""
    folder = tmp_path_factory.mktemp("keys")
    names = {"server": "IP:127.0.0.1", "named": "DNS:din.test"}
    for party in (*names, "client", "stranger"):
        flags = (
            f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={party} "
            f"-keyout {party}.key -out {party}.pem "
            f"-addext subjectAltName={names.get(party, 'DNS:other.test')}"
        )
        subprocess.run([program("openssl"), *flags.split()], cwd=folder, check=True)
    return folder


def secured(server, keys, party="server", clients=None):
    own = [tuple((keys / f"{party}.{suffix}").read_bytes() for suffix in ("key", "pem"))]
    trusted = clients and (keys / f"{clients}.pem").read_bytes()
    return in_front_of(server, credentials=grpc.ssl_server_credentials(own, trusted, bool(clients)))


def test_tls_verifies_the_server(server, keys):
    with secured(server, keys) as front:
        assert ask(front.address, tls=TLS(ca=keys / "server.pem")) == ask(server.address)
        for tls in (False, True, TLS(ca=keys / "stranger.pem")):
            assert refusal(front.address, tls=tls, retries=0) == Code.UNAVAILABLE
    assert front.calls == 1
    assert refusal(server.address, tls=TLS(ca=keys / "server.pem"), retries=0) == Code.UNAVAILABLE


def test_tls_verifies_the_servers_name(server, keys):
    with secured(server, keys, "named") as front:
        assert refusal(front.address, tls=TLS(keys / "named.pem"), retries=0) == Code.UNAVAILABLE
        assert len(ask(front.address, tls=TLS(keys / "named.pem", server_name="din.test"))) == 2


def test_mutual_tls(server, keys):
    def as_party(party):
        return TLS(keys / "server.pem", keys / f"{party}.pem", keys / f"{party}.key")

    with secured(server, keys, clients="client") as front:
        assert ask(front.address, tls=as_party("client")) == ask(server.address)
        for tls in (TLS(keys / "server.pem"), as_party("stranger")):
            assert refusal(front.address, tls=tls, retries=0) == Code.UNAVAILABLE
    assert front.calls == 1
