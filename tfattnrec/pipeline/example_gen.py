"""ExampleGen: from the raw log to chunks for training and raw samples for the Evaluator."""

import json
import logging
import os
import textwrap
from collections.abc import Iterable, Iterator

import apache_beam as beam
import numpy as np
import pandas as pd
from tfx import v1 as tfx
from tfx.dsl.component.experimental.annotations import BeamComponentParameter
from tfx.types.standard_artifacts import Examples

from tfattnrec.config import PATH_KEYS, Config
from tfattnrec.data.buckets import bucket_count, scatter
from tfattnrec.data.chunks import part_chunks
from tfattnrec.data.files import find_files
from tfattnrec.data.log import PARTS, Log
from tfattnrec.data.profiles import Profiler
from tfattnrec.data.records import to_example, to_records
from tfattnrec.data.spans import find_spans
from tfattnrec.data.spill import joined
from tfattnrec.data.survey import Survey, grouped
from tfattnrec.data.surveying import survey
from tfattnrec.data.tables import Table
from tfattnrec.models.configured import model_class
from tfattnrec.pipeline.caching import Execution, Fingerprint, digest, package_digest
from tfattnrec.pipeline.evaluator import slice_features
from tfattnrec.pipeline.locations import mounted
from tfattnrec.pipeline.summary import SUMMARY_FILE
from tfattnrec.provenance import DataSummary
from tfattnrec.tasks import get_task

log = logging.getLogger(__name__)

SURVEY_FILE = "survey.json"
"""Beside the splits of `examples`. Its catalogues and links hold the side tables."""


@tfx.dsl.components.component(use_beam=True)
def ExampleGen(
    config: tfx.dsl.components.Parameter[str],
    data: tfx.dsl.components.Parameter[str],
    examples: tfx.dsl.components.OutputArtifact[Examples],
    samples: tfx.dsl.components.OutputArtifact[Examples],
    beam_pipeline: BeamComponentParameter[beam.Pipeline] = None,
) -> None:
    settings = _settings(config, data)
    model, paths = model_class(settings), {key: getattr(settings, key) for key in PATH_KEYS}
    task = get_task(model.task_name)
    event_log = Log.open(paths, settings, task.target)
    model.check_log(event_log.columns, event_log.features)
    task.check(event_log.columns, settings)
    profiler = Profiler(event_log)
    surveyed = survey(event_log, settings, keep=profiler.add)
    log.info("%s", textwrap.indent(surveyed.describe(), "  "))
    summary = DataSummary(
        digest=_digest(settings),
        columns=surveyed.columns,
        features=surveyed.features,
        spans=profiler.profiles(surveyed),
        witnesses=surveyed.witnesses,
        newest_time=profiler.newest_time,
        late_time=profiler.late_time,
    )
    mounted(examples.uri).mkdir(parents=True, exist_ok=True)
    for name, content in ((SURVEY_FILE, surveyed), (SUMMARY_FILE, summary)):
        (mounted(examples.uri) / name).write_text(content.model_dump_json(), encoding="utf-8")
    examples.split_names, samples.split_names = json.dumps(PARTS), json.dumps(["test"])

    job = _Job(settings, event_log, surveyed)
    stretches = [
        (n, each) for n, table in enumerate(event_log.tables) for each in table.stretches()
    ]
    with beam_pipeline as pipeline:
        buckets = (
            pipeline
            | "ListTables" >> beam.Create(stretches)
            | "ReadEvents" >> beam.FlatMapTuple(job.read)
            | "GroupUsers" >> beam.GroupByKey()
            | "SortEvents" >> beam.MapTuple(job.sort)
        )
        for part, name in enumerate(PARTS):
            chunks = buckets | f"Chunk[{name}]" >> beam.FlatMap(job.chunk, part)
            chunks | f"Write[{name}]" >> _write(examples, name)
        item_events = (
            buckets | "CountItems" >> beam.Map(job.count_items) | beam.CombineGlobally(sum)
        )
        raw = buckets | "Sample" >> beam.FlatMap(job.sample, beam.pvalue.AsSingleton(item_events))
        raw | "WriteSamples" >> _write(samples, "test")


class InputFiles(Fingerprint):
    """By their contents, so a day that is written again counts as new only if it differs."""

    def of(self, execution: Execution) -> str:
        return _digest(_settings(*(execution.exec_properties[key] for key in ("config", "data"))))


def _digest(config: Config) -> str:
    sources = [span.source for span in find_spans(config.data, config)] if config.data else []
    sources += filter(None, (getattr(config, key) for key in PATH_KEYS if key != "data"))
    return digest(package_digest(), *(file for each in sources for file in find_files(each)))


def _settings(config: str, data: str) -> Config:
    settings = Config.model_validate_json(config).updated({"data": data or None})
    paths = {key: getattr(settings, key) for key in PATH_KEYS}
    return settings.updated({key: mounted(path) for key, path in paths.items() if path})


class _Job:
    """The steps that Beam runs. Each takes or gives the events of one bucket of users."""

    def __init__(self, config: Config, event_log: Log, surveyed: Survey) -> None:
        self._config, self._log, self._survey = config, event_log, surveyed
        self._task_name = model_class(config).task_name
        self._item_ids = pd.Index(surveyed.items.id_array())

    def read(self, table: int, stretch: Table) -> Iterator[tuple[int, pd.DataFrame]]:
        for _, events in self._log.read(table, stretch):
            events = grouped(events, self._log.columns)
            total = sum(self._survey.sizes) + self._survey.older_events
            total += self._survey.left_out.kept_of_members
            yield from scatter(events, bucket_count(total))

    def sort(self, bucket: int, batches: Iterable[pd.DataFrame]) -> pd.DataFrame:
        return get_task(self._task_name).in_order(joined(list(batches)), self._survey)

    def chunk(self, events: pd.DataFrame, part: int) -> Iterator[bytes]:
        length = get_task(self._task_name).history_length(self._config, part)
        chunks = part_chunks(events, part, length)
        yield from to_records(chunks, self._survey.features)

    def count_items(self, events: pd.DataFrame) -> np.ndarray:
        trained = self._item_ids.get_indexer(events.loc[events["part"] == 0, "item"])
        return np.bincount(trained[trained >= 0], minlength=len(self._item_ids))

    def sample(self, events: pd.DataFrame, item_events: np.ndarray) -> Iterator[bytes]:
        config, task, test = self._config, get_task(self._task_name), PARTS.index("test")
        chunks = part_chunks(events, test, task.history_length(config, test))
        known = chunks["user"].isin(events.loc[events["part"] == 0, "user"]).to_numpy()
        for event, sample in task.raw_samples(task, chunks, self._survey, config, item_events):
            yield to_example(sample | slice_features(sample, known[event]))


def _write(artifact: Examples, split: str) -> beam.PTransform:
    return beam.io.WriteToTFRecord(
        os.path.join(artifact.uri, f"Split-{split}", "data"), file_name_suffix=".gz"
    )
