"""Latency and throughput of the development server, and failed requests while versions swap.

docs/servers.md gives the method. The exit status is 1 if any request failed.
"""

import argparse
import itertools
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import grpc
import numpy as np
from tensorflow_serving.apis.get_model_status_pb2 import GetModelStatusRequest
from tensorflow_serving.apis.model_service_pb2_grpc import ModelServiceStub
from tensorflow_serving.apis.predict_pb2 import PredictRequest
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

import tfattnrec as ta
from tfattnrec.backend import tf
from tfattnrec.cli.console import set_up_progress
from tfattnrec.folders import ROLLED_BACK, commit_version, staging
from tfattnrec.testing.synthetic import START, synthetic_log

NAME, ITEMS, HISTORY = "load", 10_000, 50
DEADLINE_SECONDS, SWAP_SECONDS = 10, 300


@dataclass
class Outcome:
    seconds: float = 0.0
    latencies: list[float] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def cells(self) -> list[str]:
        p50, p99 = 1000 * np.percentile(self.latencies or [np.nan], [50, 99])
        rate, sent = len(self.latencies) / self.seconds, len(self.latencies) + len(self.failures)
        return [f"{p50:.1f}", f"{p99:.1f}", f"{rate:,.0f}", f"{len(self.failures)} of {sent:,}"]


def export(model_name: str, base: Path) -> Path:
    """The model is not trained, since its weights do not change the work of a request."""
    log = synthetic_log(users=2000, events=HISTORY + 10, items=ITEMS)
    train, *_ = ta.Events(log, item_features=["category"], history_length=HISTORY).split()
    return ta.publish(ta.models.get_model(model_name, "ranking")(train.schema), base)


def make_requests(candidates: int) -> list[PredictRequest]:
    rng = np.random.default_rng(0)

    def request(user: int) -> PredictRequest:
        row = {
            "user": f"u{user}",
            "history": rng.integers(ITEMS, size=HISTORY).astype(str).tolist(),
            "history_length": HISTORY,
            "history_times": list(range(START, START + 60 * HISTORY, 60)),
            "time": START + 60 * HISTORY,
            "candidates": rng.integers(ITEMS, size=candidates).astype(str).tolist(),
            "candidate_count": candidates,
        }
        types = {"history_times": tf.int64, "time": tf.int64}
        inputs = {k: tf.make_tensor_proto([value], types.get(k)) for k, value in row.items()}
        return PredictRequest(model_spec={"name": NAME, "signature_name": "rank"}, inputs=inputs)

    return [request(user) for user in range(64)]


@contextmanager
def server(base: Path) -> Iterator[str]:
    command = [sys.executable, "-m", "tfattnrec", "serve", base, f"--name={NAME}", "--port=0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            if not (line := process.stderr.readline()).startswith("Serving"):
                sys.exit(f"The server did not start. {line}")
            # A full pipe would block the server.
            threading.Thread(target=sys.stderr.writelines, args=[process.stderr]).start()
            yield line.split()[-1]
        finally:
            process.terminate()
            process.wait()


def measure(address: str, candidates: int, clients: int, meanwhile: Callable[[], None]) -> Outcome:
    """Each client sends its next request when it has an answer, until `meanwhile` returns."""
    requests, outcome, done = make_requests(candidates), Outcome(), threading.Event()

    def client() -> None:
        for request in itertools.takewhile(lambda _: not done.is_set(), itertools.cycle(requests)):
            start = time.perf_counter()
            try:
                response = stub.Predict(request, timeout=DEADLINE_SECONDS)
            except grpc.RpcError as error:
                outcome.failures.append(error.code().name)
                continue
            if len(response.outputs["scores"].float_val) != candidates:
                outcome.failures.append("a wrong number of scores")
                continue
            outcome.latencies.append(time.perf_counter() - start)

    # Retries would hide failures.
    channel = grpc.insecure_channel(address, [("grpc.enable_retries", 0)])
    with channel, ThreadPoolExecutor(clients) as pool:
        stub = PredictionServiceStub(channel)
        for request in requests[:20]:
            stub.Predict(request, timeout=DEADLINE_SECONDS)
        start = time.perf_counter()
        running = [pool.submit(client) for _ in range(clients)]
        try:
            meanwhile()
        finally:
            done.set()
        for each in running:
            each.result()
        outcome.seconds = time.perf_counter() - start
    return outcome


def swap(address: str, first: Path, swaps: int) -> None:
    """Every fourth swap is a rollback, and the others are pushes."""
    pushed = [first]
    for number in range(1, swaps + 1):
        if number % 4:
            with staging(first.parent) as stage:
                shutil.copytree(first, stage, dirs_exist_ok=True)
                pushed.append(commit_version(stage))
        else:
            newest = pushed.pop()
            newest.rename(newest.with_name(newest.name + ROLLED_BACK))
        wait_for_version(address, int(pushed[-1].name))
    time.sleep(1)  # The last version must answer too.


def wait_for_version(address: str, version: int) -> None:
    deadline = time.monotonic() + SWAP_SECONDS
    request = GetModelStatusRequest(model_spec={"name": NAME})
    with grpc.insecure_channel(address) as channel:
        while time.monotonic() < deadline:
            statuses = ModelServiceStub(channel).GetModelStatus(request).model_version_status
            if [each.version for each in statuses if each.state == each.AVAILABLE] == [version]:
                return
            time.sleep(0.2)
    sys.exit(f"Version {version} was not loaded within {SWAP_SECONDS} s.")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="din", help="a ranking model")
    parser.add_argument("--candidates", nargs="+", type=int, default=[100, 500])
    parser.add_argument("--clients", nargs="+", type=int, default=[1, 4], help="calls at once")
    parser.add_argument("--seconds", type=float, default=20, help="for each row without swaps")
    parser.add_argument("--swaps", type=int, default=20, help="0 leaves that row out")
    arguments = parser.parse_args()
    if min(arguments.seconds, *arguments.candidates, *arguments.clients) <= 0:
        parser.error("--seconds, --candidates and --clients must be above 0")
    if arguments.swaps < 0:
        parser.error("--swaps must be 0 or more")
    try:
        ta.models.get_model(arguments.model, "ranking")
    except ta.InputError as error:
        parser.error(str(error))
    return arguments


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def main() -> None:
    arguments = parse_arguments()
    set_up_progress(verbose=False)
    rows = [(n, clients, 0) for clients in arguments.clients for n in arguments.candidates]
    if arguments.swaps:
        rows.append((arguments.candidates[0], arguments.clients[-1], arguments.swaps))
    failures: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as base:
        first = export(arguments.model, Path(base))
        with server(Path(base)) as address:
            header = "Candidates, Clients, Swaps, p50 (ms), p99 (ms), Requests a second, Failed"
            print_row(*header.split(", "))
            print_row(*["---:"] * len(header.split(", ")))
            for candidates, clients, swaps in rows:
                pause = partial(time.sleep, arguments.seconds)
                meanwhile = partial(swap, address, first, swaps) if swaps else pause
                outcome = measure(address, candidates, clients, meanwhile)
                print_row(candidates, clients, swaps, *outcome.cells())
                failures.update(outcome.failures)
    if failures:
        sys.exit(f"Requests failed: {dict(failures)}")


if __name__ == "__main__":
    main()
