"""The settings that the estimator, the command line and the pipeline share."""

import codecs
import copy
import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_args

import yaml
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    field_validator,
    model_validator,
)

from tfattnrec.errors import InputError, suggest
from tfattnrec.folders import local_path
from tfattnrec.protocol import MAX_HISTORY, MAX_K, as_id
from tfattnrec.yaml_text import parse_yaml, read_yaml

AUTO, LEAVE_ONE_OUT = "auto", "leave-one-out"
PATH_KEYS = ("data", "validation", "test", "items", "users", "friends", "members", "member_events")
"""The settings that name tables."""
LOCATION_KEYS = (*PATH_KEYS, "warm_start")
"""`vectors` and `text_encoder` hold paths too. `Config.locations` has all."""
TRAINING_KEYS = ("epochs", "patience", "batch_size", "learning_rate", "precision")
"""The settings that, like a model's options, change the model and leave its samples as they are."""

Kind = Literal["categorical", "multi", "numeric", "vector", "text"]
NegativeSampling = Literal["uniform", "popularity"]
Location = Annotated[
    str, BeforeValidator(lambda v: os.fspath(v) if isinstance(v, os.PathLike) else v)
]
Column = Annotated[str | None, BeforeValidator(lambda v: None if v in ("none", "None") else v)]
Share = Annotated[float, Field(gt=0, lt=1)]
S = TypeVar("S", bound="Settings")

COMMA_SEPARATED = BeforeValidator(
    lambda value: (
        [part.strip() for part in str(value).split(",")] if isinstance(value, int | str) else value
    )
)


class Settings(BaseModel):
    """Frozen values, with unknown keys refused."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def option(cls, name: str, default: Any) -> Any:
        """For a subclass: one of these settings with another default."""
        field = copy.copy(cls.model_fields[name])
        field.default = default
        return field

    @classmethod
    def parse(cls: type[S], values: Mapping[str, Any]) -> S:
        """Check the values, and report the first mistake as an `InputError`."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            first = error.errors()[0]
            key = ".".join(map(str, first["loc"]))
            if first["type"] == "extra_forbidden":
                hint = suggest(key, cls.model_fields) if len(first["loc"]) == 1 else ""
                raise InputError(f"Unknown setting {key!r}. {hint}".strip()) from None
            problem = first["msg"].removeprefix("Value error, ")
            raise InputError(f"Setting {key!r} is {first['input']!r:.200}: {problem}.") from None


class FeatureConfig(Settings):
    """A feature, written as `NAME`, `NAME:TYPE`, `NAME:TYPE:WIDTH` or a mapping."""

    name: str = Field(min_length=1)
    type: Kind | None = None
    width: Annotated[int, Field(gt=0, le=4096)] | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        if value.count(":") > 2:
            kinds = ", ".join(get_args(Kind))
            raise ValueError(f"write NAME:TYPE:WIDTH, with TYPE one of {kinds}")
        parts = zip(("name", "type", "width"), value.split(":"), strict=False)
        return {key: part.strip() for key, part in parts if part}


Features = Annotated[
    tuple[FeatureConfig, ...], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)
]


class FileConfig(Settings):
    """What a text file cannot say of itself."""

    encoding: str = "utf-8"
    header: Annotated[tuple[str, ...], COMMA_SEPARATED] = ()
    date_order: Literal["auto", "day-first", "month-first", "year-first"] = "auto"
    time_format: Literal["auto", "seconds", "spreadsheet"] = "auto"

    @field_validator("encoding")
    @classmethod
    def _is_known(cls, encoding: str) -> str:
        try:
            "".encode(encoding)
        except LookupError:
            raise ValueError("give the name of an encoding, such as cp1252 or utf-16") from None
        return codecs.lookup(encoding).name.removesuffix("-sig")


class DataConfig(FileConfig):
    """How a log becomes samples. `docs/configuration.md` explains every key."""

    user: Column = AUTO
    item: str = "item_id"
    time: Column = AUTO
    session: Column = AUTO
    label: Column = AUTO
    slot: Column = None
    weight: Column = None
    history_column: Column = None
    history_padding: Annotated[Column, BeforeValidator(lambda v: v if v is None else as_id(v))] = (
        AUTO
    )
    friend: str = "friend_id"
    member: str = AUTO
    item_features: Features = ()
    user_features: Features = ()
    features: Features = ()
    candidate_features: Features = ()
    history_features: Features = ()
    history_length: int = Field(50, gt=0, le=MAX_HISTORY)
    split: tuple[Share, Share, Share] | Literal["leave-one-out"] = (0.8, 0.1, 0.1)
    max_validation: int = Field(10_000, ge=0)
    window: int | None = Field(None, ge=2)
    held_out_spans: PositiveInt = 1
    history_spans: int | None = Field(None, ge=0)
    min_count: PositiveInt = 2
    hash_buckets: dict[str, PositiveInt] = Field(default_factory=dict)
    negatives: int = Field(4, gt=0, le=1000)
    negative_sampling: NegativeSampling = "uniform"
    keep_negatives: float = Field(1.0, gt=0, le=1)
    k: Annotated[tuple[Annotated[int, Field(gt=0, le=MAX_K)], ...], COMMA_SEPARATED] = ()
    exclude_seen: bool | None = None
    test_negatives: int = Field(0, ge=0, le=1000)
    text: Annotated[tuple[str, ...], COMMA_SEPARATED] = ()
    text_length: int | None = Field(None, gt=0, le=1000)
    reviews: int = Field(10, gt=0, le=100)
    text_encoder: Location | None = None
    domain: Column = AUTO
    target_domain: Annotated[str | None, BeforeValidator(lambda v: as_id(v) or None)] = None
    seed: int = Field(0, ge=0, lt=2**31)

    @field_validator("split", mode="wrap")
    @classmethod
    def _adds_up(cls, value: Any, check: Callable[[Any], Any]) -> Any:
        with suppress(ValidationError):
            if (split := check(value)) == LEAVE_ONE_OUT or abs(sum(split) - 1) < 1e-6:
                return split
        raise ValueError(f"give three shares above 0 that add up to 1, or {LEAVE_ONE_OUT}")


class KubeflowConfig(Settings):
    """How the pipeline runs on a cluster. `pipelines/README.md` explains every key."""

    target: Literal["kubeflow", "vertex"] = "kubeflow"
    image: str | None = None
    root: str | None = None
    volume: str = Field("tfattnrec", pattern=r"^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$")
    mount: str | None = None
    cpu: PositiveFloat | None = None
    memory: str | None = None
    trainer_cpu: PositiveFloat | None = None
    trainer_memory: str | None = None
    gpus: int = Field(0, ge=0)
    gpu_type: str | None = None
    retries: int = Field(0, ge=0)
    metadata: str = "sqlite"
    secrets: dict[str, str] = Field(default_factory=dict)

    @field_validator("memory", "trainer_memory")
    @classmethod
    def _is_whole(cls, memory: str | None) -> str | None:
        if memory is not None and not re.fullmatch(r"[1-9][0-9]*[MGT]i?", memory):
            raise ValueError("give a whole number with a unit, such as 8Gi or 1500Mi")
        return memory


class PipelineConfig(Settings):
    """When the pipeline accepts data and pushes a model, and how it runs."""

    min_auc: float = Field(0.5, ge=0, le=1)
    max_auc_drop: float = Field(0.01, ge=0, le=1)
    min_ndcg: float = Field(0.0, ge=0, le=1)
    max_ndcg_drop: float = Field(0.05, ge=0, le=1)
    max_text_drop: float = Field(0.05, ge=0, le=1)
    max_drift: float = Field(0.3, gt=0, le=1)
    max_rate_change: float = Field(2.0, gt=1)
    max_size_change: float = Field(4.0, gt=1)
    may_drift: Annotated[tuple[str, ...], COMMA_SEPARATED] = ()
    warm_start: bool = False
    afresh: bool = False
    cache: bool = True
    beam_args: tuple[str, ...] = ()
    kubeflow: KubeflowConfig = KubeflowConfig()


class Config(DataConfig):
    """Everything that a training run needs."""

    version: Literal[1] = 1
    model: str = "din"
    task: str | None = None
    data: Location | None = None
    validation: Location | None = None
    test: Location | None = None
    items: Location | None = None
    users: Location | None = None
    friends: Location | None = None
    members: Location | None = None
    member_events: Location | None = None
    warm_start: Location | None = None
    vectors: dict[str, Location] = Field(default_factory=dict)
    freeze_vectors: bool = False
    epochs: PositiveInt = 20
    patience: PositiveInt = 3
    batch_size: PositiveInt | None = None
    learning_rate: PositiveFloat | None = None
    training_seed: int | None = Field(None, ge=0, lt=2**31)
    strategy: Literal["auto", "one-device", "mirrored", "multi-worker"] = "auto"
    precision: Literal["float32", "mixed_float16", "mixed_bfloat16"] = "float32"
    options: dict[str, Any] = Field(default_factory=dict)
    pipeline: PipelineConfig = PipelineConfig()

    @property
    def seed_of_training(self) -> int:
        return self.seed if self.training_seed is None else self.training_seed

    @property
    def locations(self) -> dict[str, str]:
        """Every path that is set, under the key that `updated` takes."""
        paths = {key: getattr(self, key) for key in LOCATION_KEYS}
        paths |= {f"vectors.{column}": path for column, path in self.vectors.items()}
        if str(self.text_encoder).startswith(("/", "gs://")):  # Else it may be a name on the hub.
            paths["text_encoder"] = self.text_encoder
        return {key: path for key, path in paths.items() if path}

    def updated(self, changes: Mapping[str, Any]) -> "Config":
        """A copy with changes. A dotted key reaches inside a group, as in `pipeline.min_auc`.

        A key that is not one of ours is taken as an option of the model, which checks it.
        """
        values = self.model_dump()
        for key, value in changes.items():
            if key.partition(".")[0] not in values:
                key = f"options.{key}"
            _assign(values, self, key, value)
        return Config.parse(values)

    @classmethod
    def load(cls, path: str | os.PathLike[str], local: bool = True) -> "Config":
        """Read a YAML file. Paths in it are relative to the file, if they are `local` ones."""
        values = read_yaml(path) or {}
        if not isinstance(values, dict):
            raise InputError(f"{path} must hold settings, one `key: value` a line.")
        if (version := values.get("version")) not in (None, 1):
            raise InputError(f"{path} has format {version!r:.20}. Upgrade tfattnrec to open it.")
        # A key left blank keeps its default. Else `label:` would turn non-clicks into clicks.
        config = cls().updated({str(k): v for k, v in values.items() if v is not None})
        return config.with_absolute_paths(Path(path).parent) if local else config

    def with_absolute_paths(self, start: Path = Path()) -> "Config":
        """A copy that means the same from any working directory."""
        paths = self.locations
        if self.text_encoder and (start / local_path(self.text_encoder)).is_dir():
            paths["text_encoder"] = self.text_encoder
        return self.updated({k: os.path.abspath(start / local_path(p)) for k, p in paths.items()})

    def to_yaml(self) -> str:
        values = self.model_dump(mode="json")
        roles = ("user", "time", "session", "label", "domain", "history_padding")
        values |= {role: values[role] or "none" for role in roles}
        return yaml.safe_dump(values, sort_keys=False, allow_unicode=True)


def _assign(values: dict[str, Any], settings: Settings, key: str, value: Any) -> None:
    """Change a dump of `settings`. A mapping is merged into a group, at any depth."""
    group, _, inner = key.partition(".")
    value = {inner: value} if inner else value
    if not (isinstance(values.get(group), dict) and isinstance(value, Mapping)):
        values[group] = value
    elif isinstance(nested := getattr(settings, group, None), Settings):
        for name, each in value.items():
            _assign(values[group], nested, str(name), each)
    else:
        values[group] = {**values[group], **value}


def parse_value(text: str) -> Any:
    """A value typed on the command line, read as it would be in a config file."""
    return parse_yaml(text, repr(text[:80]))
