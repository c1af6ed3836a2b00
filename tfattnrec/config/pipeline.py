"""The settings under `pipeline`."""

import re
from typing import Literal

from pydantic import Field, PositiveFloat, field_validator

from tfattnrec.config.settings import Names, Settings


class KubeflowConfig(Settings):
    """How the pipeline runs on a cluster. Each is also a flag of `pipeline compile`."""

    target: Literal["kubeflow", "vertex"] = Field("kubeflow", description="What the spec is for.")
    image: str | None = Field(None, description="Of every task, built from pipelines/Dockerfile.")
    root: str | None = Field(
        None, description="Holds artifacts, metadata and pushed models. On Vertex, a gs:// address."
    )
    volume: str = Field(
        "tfattnrec",
        pattern=r"^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$",
        description="The claim that the tasks share.",
    )
    mount: str | None = Field(None, description="Where they mount it. By default, at the root.")
    cpu: PositiveFloat | None = Field(None, description="The cores that each task requests.")
    memory: str | None = Field(None, description="Each task's request and limit, such as `8Gi`.")
    trainer_cpu: PositiveFloat | None = Field(
        None, description="The Trainer's cores. By default `cpu`."
    )
    trainer_memory: str | None = Field(
        None, description="The Trainer's memory. By default `memory`."
    )
    gpus: int = Field(0, ge=0, description="For the Trainer, which uses all that it gets.")
    gpu_type: str | None = Field(
        None, description="By default `nvidia.com/gpu`, or on Vertex `NVIDIA_TESLA_T4`."
    )
    retries: int = Field(0, ge=0, description="How often a failed task is tried again.")
    metadata: str = Field(
        "sqlite",
        description="The store: `sqlite`, `mysql://USER@HOST/DATABASE` or `grpc://HOST:PORT`.",
    )
    secrets: dict[str, str] = Field(
        {},
        description="Variables of every task, each from a Kubernetes `SECRET/KEY`. The spec holds "
        "only these names.",
    )

    @field_validator("memory", "trainer_memory")
    @classmethod
    def _is_whole(cls, memory: str | None) -> str | None:
        if memory is not None and not re.fullmatch(r"[1-9][0-9]*[MGT]i?", memory):
            raise ValueError("give a whole number with a unit, such as 8Gi or 1500Mi")
        return memory


class PipelineConfig(Settings):
    """When the pipeline accepts data and pushes a model, and how it runs."""

    min_auc: float = Field(0.5, ge=0, le=1, description="The lowest test AUC that is pushed.")
    max_auc_drop: float = Field(
        0.01, ge=0, le=1, description="How far test AUC may fall below the served model's."
    )
    min_ndcg: float = Field(
        0.0, ge=0, le=1, description="The lowest test NDCG of a model of lists that is pushed."
    )
    max_ndcg_drop: float = Field(
        0.05, ge=0, le=1, description="The share of the served model's NDCG that may be lost."
    )
    max_text_drop: float = Field(
        0.05,
        ge=0,
        le=1,
        description="The share by which a text model's metric may be worse than the served one's.",
    )
    max_drift: float = Field(
        0.3, gt=0, le=1, description="The largest change in a feature, as a share of a span."
    )
    max_rate_change: float = Field(
        2.0, gt=1, description="The largest factor by which a span's click rate may differ."
    )
    max_size_change: float = Field(4.0, gt=1, description="The same for its number of rows.")
    may_drift: Names = Field(
        (), description="Columns that these three do not apply to. `rows` stands for the size."
    )
    warm_start: bool = Field(False, description="Start from the served model.")
    afresh: bool = Field(False, description="Run as if nothing were served.")
    cache: bool = Field(True, description="Skip the steps that are unchanged.")
    beam_args: tuple[str, ...] = Field(
        (), description="Options for Beam, such as more processes or another runner."
    )
    kubeflow: KubeflowConfig = KubeflowConfig()
