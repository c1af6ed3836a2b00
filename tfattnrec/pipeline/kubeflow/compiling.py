"""From a config to a spec, for either target."""

from tfattnrec.config import Config
from tfattnrec.errors import InputError
from tfattnrec.folders import PathLike, local_path
from tfattnrec.pipeline.kubeflow.spec import kubeflow_spec
from tfattnrec.pipeline.kubeflow.vertex import vertex_job


def compile_pipeline(config: Config, output: PathLike) -> None:
    """Write the spec that `config.pipeline.kubeflow` describes.

    The config's paths are the cluster's. None of them is read, made or resolved here.
    """
    cluster, path = config.pipeline.kubeflow, local_path(output)
    for key in ("root", "image"):
        if not getattr(cluster, key):
            raise InputError(f"Give --{key}, or set `pipeline.kubeflow.{key}` in the config.")
    if config.strategy == "multi-worker":
        raise InputError(
            "The Trainer is one task, so `strategy: multi-worker` cannot work. Use --gpus N."
        )
    if cluster.target == "kubeflow" and path.suffix not in (".yaml", ".yml"):
        raise InputError(f"Kubeflow reads a spec by its ending. Name it {path.stem}.yaml.")
    text = vertex_job(config) if cluster.target == "vertex" else kubeflow_spec(config)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
