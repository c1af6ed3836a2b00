"""The pipeline's nodes and how they connect."""

import argparse
import os
from collections.abc import Sequence

from tfx import v1 as tfx
from tfx.dsl.components.base.executor_spec import ExecutorClassSpec

from tfattnrec.config import Config
from tfattnrec.models import unique_name
from tfattnrec.pipeline.evaluator import eval_config
from tfattnrec.pipeline.example_gen import ExampleGen
from tfattnrec.pipeline.pusher import PublishingExecutor
from tfattnrec.training import model_class

LOCAL_RUNNER = "FnApiRunner"
"""Beam's default runner downloads a binary."""


def create_pipeline(
    config: Config, root: str, data: tfx.dsl.experimental.RuntimeParameter | None = None
) -> tfx.dsl.Pipeline:
    """The pipeline for one model. It reads no data until it runs.

    Artifacts go to `root/artifacts/NAME`, metadata to `root/metadata.sqlite`, and a model that
    passes evaluation to `root/serving/NAME/<version>`. `data` takes the place of the config's.
    """
    name = unique_name(model_class(config))
    settings = config.model_dump_json()
    example_gen = ExampleGen(config=settings, data=data or config.data or "")
    examples = example_gen.outputs["examples"]
    statistics_gen = tfx.components.StatisticsGen(examples=examples)
    statistics = statistics_gen.outputs["statistics"]
    schema_gen = tfx.components.SchemaGen(statistics=statistics, infer_feature_shape=False)
    schema = schema_gen.outputs["schema"]
    validator = tfx.components.ExampleValidator(statistics=statistics, schema=schema)
    transform = tfx.components.Transform(
        examples=examples,
        schema=schema,
        preprocessing_fn="tfattnrec.pipeline.transform.preprocessing_fn",
        splits_config=tfx.proto.SplitsConfig(analyze=["train"]),
        materialize=False,
        disable_statistics=True,
        disable_analyzer_cache=True,
    )
    trainer = tfx.components.Trainer(
        examples=examples,
        schema=schema,
        transform_graph=transform.outputs["transform_graph"],
        run_fn="tfattnrec.pipeline.trainer.run_fn",
        train_args=tfx.proto.TrainArgs(splits=["train"]),
        eval_args=tfx.proto.EvalArgs(splits=["validation"]),
        custom_config={"config": settings},
    )
    trainer.add_upstream_node(validator)
    resolver = tfx.dsl.Resolver(
        strategy_class=tfx.dsl.experimental.LatestBlessedModelStrategy,
        model=tfx.dsl.Channel(type=tfx.types.standard_artifacts.Model),
        model_blessing=tfx.dsl.Channel(type=tfx.types.standard_artifacts.ModelBlessing),
    ).with_id("Resolver")
    resolver.add_upstream_node(trainer)
    evaluator = tfx.components.Evaluator(
        examples=example_gen.outputs["samples"],
        example_splits=["test"],
        model=trainer.outputs["model"],
        baseline_model=resolver.outputs["model"],
        eval_config=eval_config(config),
        module_path="tfattnrec.pipeline.tfma_batches",
    )
    serving = tfx.proto.PushDestination.Filesystem(
        base_directory=os.path.join(root, "serving", name)
    )
    pusher = tfx.components.Pusher(
        model=trainer.outputs["model"],
        model_blessing=evaluator.outputs["blessing"],
        push_destination=tfx.proto.PushDestination(filesystem=serving),
    )
    pusher.executor_spec = ExecutorClassSpec(PublishingExecutor)
    return tfx.dsl.Pipeline(
        pipeline_name=name,
        pipeline_root=os.path.join(root, "artifacts", name),
        metadata_connection_config=tfx.orchestration.metadata.sqlite_metadata_connection_config(
            os.path.join(root, "metadata.sqlite")
        ),
        components=[
            example_gen,
            statistics_gen,
            schema_gen,
            validator,
            transform,
            trainer,
            resolver,
            evaluator,
            pusher,
        ],
        beam_pipeline_args=_with_defaults(config.pipeline.beam_args),
    )


def _with_defaults(beam_args: Sequence[str]) -> list[str]:
    """Our defaults are for the local runners, so another one gets the user's options alone."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--runner", nargs="?", default=LOCAL_RUNNER)
    runner = parser.parse_known_args(beam_args)[0].runner or ""
    if not runner.lower().startswith(("fnapi", "direct")):
        return list(beam_args)
    # Without an image's name, TFX builds a source package of itself for each node.
    return [f"--runner={LOCAL_RUNNER}", "--sdk_container_image=unused", *beam_args]
