"""The Trainer: the estimator's training, on chunks streamed from files."""

import json
import logging
import shutil
from functools import partial
from pathlib import Path

from tfx import v1 as tfx

from tfattnrec import devices, runs, training
from tfattnrec.backend import tf
from tfattnrec.config import Config
from tfattnrec.data.log import PARTS
from tfattnrec.data.records import read_blocks
from tfattnrec.data.samples import Samples
from tfattnrec.data.survey import Survey
from tfattnrec.export import write_saved_model
from tfattnrec.models.configured import for_models, model_class
from tfattnrec.pipeline.caching import Execution, Fingerprint, training_digest
from tfattnrec.pipeline.example_gen import SURVEY_FILE
from tfattnrec.pipeline.locations import mounted
from tfattnrec.pipeline.served import RUN_FOLDER
from tfattnrec.pipeline.transform import read_statistics
from tfattnrec.tasks import Recommender, get_task

log = logging.getLogger(__name__)


def run_fn(args: tfx.components.FnArgs) -> None:
    """Write the export as the `model` artifact, and a run folder as `model_run`."""
    config = Config.model_validate_json(args.custom_config["config"])
    devices.strategy(config)  # Workers join before anything else uses TensorFlow.
    examples = mounted(args.train_files[0]).parents[1]
    at_hand = config.updated({key: mounted(path) for key, path in config.locations.items()})
    parts = read_parts(examples, args.transform_graph_path, at_hand)
    export, run_folder = mounted(args.serving_model_dir), mounted(args.model_run_dir)
    checkpoints = run_folder.parents[1] / "checkpoints"  # Beside the outputs of all executions.
    trained = training.train(at_hand, parts, _earlier_model(args.base_model, config), checkpoints)
    export.mkdir(parents=True, exist_ok=True)  # TFX looks for it on every worker.
    if not devices.is_chief(config):
        return
    run_folder.mkdir(parents=True, exist_ok=True)
    runs.write(run_folder, runs.Run(trained.model, config, trained.metrics, trained.examples))
    write_saved_model(trained.model, export)
    shutil.rmtree(checkpoints, ignore_errors=True)


def _earlier_model(served: str | None, config: Config) -> Recommender | None:
    """The served one, if the pipeline starts from that, and else the config's `warm_start`."""
    if served and (run_folder := mounted(served).parent / RUN_FOLDER).exists():
        log.info("  Starting from the served model.")
        return runs.read(run_folder).model
    return runs.read(mounted(config.warm_start)).model if config.warm_start else None


class TrainingFiles(Fingerprint):
    def of(self, execution: Execution) -> str:
        given = json.loads(execution.exec_properties["custom_config"])
        return training_digest(Config.model_validate_json(given["config"]))


def read_parts(examples: Path, transform_graph: str, config: Config) -> list[Samples]:
    """The pipeline's counterpart of `Events.split`, from two of its artifacts."""
    survey = Survey.model_validate_json((examples / SURVEY_FILE).read_bytes())
    files = [sorted(map(str, (examples / f"Split-{part}").glob("*.gz"))) for part in PARTS]
    record = next(tf.data.TFRecordDataset(files[0], "GZIP").as_numpy_iterator())
    model = model_class(config)
    task, config = get_task(model.task_name), for_models(config, [model])
    statistics = read_statistics(transform_graph, survey.features, record)
    streams = [partial(read_blocks, names, survey.features) for names in files]
    schema = task.fit_schema(survey, statistics, streams[0], config)
    return task.parts(schema, streams, config.seed)
