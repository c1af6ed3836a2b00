"""The pipeline's nodes and how they connect."""

import argparse
import os
from collections.abc import Sequence

from tfx import v1 as tfx
from tfx.dsl.components.base.executor_spec import BeamExecutorSpec

from tfattnrec.config import PATH_KEYS, Config, DataConfig, PipelineConfig
from tfattnrec.pipeline.caching import NeverCached
from tfattnrec.pipeline.evaluator import EvaluatorExecutor, eval_config
from tfattnrec.pipeline.example_gen import ExampleGen, InputFiles
from tfattnrec.pipeline.locations import pipeline_name, serving_base
from tfattnrec.pipeline.pusher import Pusher
from tfattnrec.pipeline.served import ServedModel, ServedVersion
from tfattnrec.pipeline.span_validator import SpanValidator
from tfattnrec.pipeline.trainer import TrainingFiles

LOCAL_RUNNER = "FnApiRunner"
"""Beam's default runner downloads a binary."""


def create_pipeline(
    config: Config, root: str, data: tfx.dsl.experimental.RuntimeParameter | None = None
) -> tfx.dsl.Pipeline:
    """The pipeline for one model. It reads no data until it runs.

    Artifacts go to `root/artifacts/NAME`, metadata to `root/metadata.sqlite`, and a model that
    passes evaluation to `root/serving/NAME/<version>`. `data` takes the place of the config's.
    """
    name, base, settings = pipeline_name(config), serving_base(config, root), config.pipeline
    # A node is given only the settings that it reads, so a change in others leaves it cached.
    reading = config.model_dump_json(
        include={*DataConfig.model_fields, *PATH_KEYS, "model", "task"}
    )
    training = config.model_dump_json(exclude={"pipeline"})
    others = PipelineConfig.model_fields.keys() - {"warm_start", "afresh"}
    starting = config.model_dump_json(exclude={"pipeline": others})
    judging = config.model_dump_json(exclude={"pipeline": {"kubeflow", "beam_args"}})

    example_gen = ExampleGen(config=reading, data=data or config.data or "")
    examples = example_gen.outputs["examples"]
    served = ServedModel(examples=examples, config=starting, base=base)
    span_validator = SpanValidator(
        examples=examples, served=served.outputs["model"], config=judging
    )
    statistics_gen = tfx.components.StatisticsGen(examples=examples)
    statistics_gen.add_upstream_node(span_validator)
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
        base_model=served.outputs["model"] if settings.warm_start else None,
        run_fn="tfattnrec.pipeline.trainer.run_fn",
        train_args=tfx.proto.TrainArgs(splits=["train"]),
        eval_args=tfx.proto.EvalArgs(splits=["validation"]),
        custom_config={"config": training},
    )
    trainer.add_upstream_node(validator)
    evaluator = tfx.components.Evaluator(
        examples=example_gen.outputs["samples"],
        example_splits=["test"],
        model=trainer.outputs["model"],
        baseline_model=served.outputs["model"],
        eval_config=eval_config(config),
        module_path="tfattnrec.pipeline.tfma_batches",
    )
    evaluator.executor_spec = BeamExecutorSpec(EvaluatorExecutor)
    pusher = Pusher(
        **{key: trainer.outputs[key] for key in ("model", "model_run")},
        **{key: evaluator.outputs[key] for key in ("blessing", "evaluation")},
        examples=examples,
        served=served.outputs["model"],
        config=judging,
        base=base,
    )
    example_gen.driver_class, served.driver_class = InputFiles, ServedVersion
    trainer.driver_class, pusher.driver_class = TrainingFiles, NeverCached
    return tfx.dsl.Pipeline(
        pipeline_name=name,
        pipeline_root=os.path.join(root, "artifacts", name),
        metadata_connection_config=tfx.orchestration.metadata.sqlite_metadata_connection_config(
            os.path.join(root, "metadata.sqlite")
        ),
        components=[
            example_gen,
            served,
            span_validator,
            statistics_gen,
            schema_gen,
            validator,
            transform,
            trainer,
            evaluator,
            pusher,
        ],
        enable_cache=settings.cache,
        beam_pipeline_args=_with_defaults(settings.beam_args),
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
