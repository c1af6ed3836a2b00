import gc
import json
import logging
import os
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import settings

import tfattnrec as ta
from tfattnrec.cli import main
from tfattnrec.folders import commit_version, staging
from tfattnrec.protocol import ABOVE, ABOVE_COUNT, is_per_step

os.environ["NO_GCE_CHECK"] = "true"
gc.set_threshold(50_000)  # Tracing a graph makes many objects, and few of them are garbage.
pytest.register_assert_rewrite("tfattnrec.testing")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")

from tfattnrec.testing import FEATURES, synthetic_log  # noqa: E402


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        # The tests of a file share fixtures that take long to build, so one worker runs them.
        if not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(item.path.stem))
        if "served" in item.fixturenames and item.get_closest_marker("export_is_slow"):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def log():
    return synthetic_log()


@pytest.fixture(scope="session")
def parts(log):
    return ta.Events(log, **FEATURES).split()


@pytest.fixture(scope="session")
def estimator(log):
    return ta.Estimator("din", epochs=3, **FEATURES).fit(log)


@pytest.fixture(scope="session")
def run_folder(estimator, tmp_path_factory):
    return estimator.save(tmp_path_factory.mktemp("runs") / "din")


@pytest.fixture(scope="session")
def publish_copy():
    """As `ta.publish`, for a SavedModel that is already written."""

    def publish(saved_model, base):
        with staging(base) as stage:
            shutil.copytree(saved_model, stage, dirs_exist_ok=True)
            return commit_version(stage)

    return publish


@pytest.fixture(scope="session")
def python():
    """Runs a new Python process, as `python("-c", code)`."""

    def run(*arguments, **options):
        command = [sys.executable, *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, timeout=900, **options)

    return run


@pytest.fixture
def cli(monkeypatch):
    """Runs a command in this process, which saves TensorFlow's import, and restores our logger."""
    logger = logging.getLogger("tfattnrec")
    for name in ("handlers", "propagate"):
        monkeypatch.setattr(logger, name, getattr(logger, name))
    level = logger.level
    yield lambda *arguments: CliRunner().invoke(main, ["--verbose", *map(str, arguments)])
    logger.setLevel(level)


@pytest.fixture(scope="session")
def program():
    """Finds a program that `make tools` installs or that is on PATH, or else skips the test."""

    def find(name):
        installed = Path(__file__).parents[1] / ".tools/programs/bin"
        found = shutil.which(name, path=installed) or shutil.which(name)
        return found or pytest.skip(f"{name} is not installed. Run `make tools`.")

    return find


@pytest.fixture(scope="session")
def workers(python):
    """Runs Python processes at once as the workers of a cluster on loopback. All must succeed."""

    def run(*commands):
        listeners = [socket.create_server(("127.0.0.1", 0)) for _ in commands]
        cluster = {"worker": [f"127.0.0.1:{each.getsockname()[1]}" for each in listeners]}
        for listener in listeners:
            listener.close()

        def work(index):
            config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
            return python(*commands[index], env=os.environ | {"TF_CONFIG": config})

        with ThreadPoolExecutor(len(commands)) as pool:
            results = list(pool.map(work, range(len(commands))))
        assert not any(r.returncode for r in results), [r.stderr[-2000:] for r in results]

    return run


@pytest.fixture(scope="session")
def same_samples():
    """Asserts that two parts hold the same samples, in whatever order and padding."""

    def unpadded(samples):
        rows = []
        for inputs, labels, *weights in samples.batches(97):
            first = inputs.pop("first_request", {})
            for row, label in enumerate(labels):
                sample = {"label": label, "weights": [each[row] for each in weights]}
                for prefix, request in (("", inputs), ("first_", first)):
                    for name, values in request.items():
                        steps = slice(request["history_length"][row]) if is_per_step(name) else ...
                        if name == ABOVE:
                            steps = slice(request[ABOVE_COUNT][row])
                        sample[prefix + name] = values[row][steps]
                rows.append(sample)
        return sorted(rows, key=lambda s: (s["user"], s["time"], s["candidates"][0], s["label"][0]))

    def check(first, second):
        assert len(first) == len(second) > 0
        for one, other in zip(unpadded(first), unpadded(second), strict=True):
            assert one.keys() == other.keys()
            for name in one:
                assert np.shape(one[name]) == np.shape(other[name]), name
                assert np.allclose(one[name], other[name], rtol=0, atol=1e-5, equal_nan=True), name

    return check


@pytest.fixture(scope="session")
def write_days():
    """Writes frames as `day-N.csv` in a folder, numbered from `first`, and returns the folder."""

    def write(folder, days, first=1):
        folder.mkdir(exist_ok=True)
        for number, day in enumerate(days, first):
            day.to_csv(folder / f"day-{number}.csv", index=False)
        return folder

    return write


@pytest.fixture(scope="session")
def days(log):
    """The log as twelve days, with 2 events of each user on each. Some ids are new each day."""
    day = log.groupby("user_id").cumcount() // 2
    joins = log["user_id"].str[1:].astype(int) % 50 == day
    daily = log.assign(
        user_id=log["user_id"].mask(joins, log["user_id"] + "-new"),
        timestamp=log["timestamp"].min() + day * 86_400 + log["timestamp"] * 7919 % 86_400,
    )
    return [rows.sort_values("timestamp").reset_index(drop=True) for _, rows in daily.groupby(day)]


@pytest.fixture(scope="session")
def listed(log):
    """The log with each row's earlier clicks in the column `hist`."""
    clicks = (log["item_id"] + "|").where(log["label"] == 1, "")
    earlier = clicks.groupby(log["user_id"]).transform(
        lambda own: own.cumsum().shift(fill_value="")
    )
    return log.assign(hist=earlier.str.rstrip("|"))
