"""The whole config, and its YAML file."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import Field, PositiveFloat, PositiveInt

from tfattnrec.config.data import DataConfig
from tfattnrec.config.pipeline import PipelineConfig
from tfattnrec.config.settings import Location, Settings
from tfattnrec.errors import InputError
from tfattnrec.folders import local_path
from tfattnrec.yaml_text import parse_yaml, read_yaml

TRAINING_KEYS = ("epochs", "patience", "batch_size", "learning_rate", "precision")
"""The settings that, like a model's options, change the model and leave its samples as they are."""


class TablesConfig(Settings):
    """Each is a file, a folder or a glob. In Python it may be a DataFrame."""

    data: Location | None = Field(None, description="The log.")
    validation: Location | None = Field(
        None, description="Picks the epoch. By default it is cut from the log."
    )
    test: Location | None = Field(
        None, description="Gives the metrics. By default it is cut from the log."
    )
    items: Location | None = Field(None, description="A table of item features.")
    users: Location | None = Field(None, description="A table of user features.")
    friends: Location | None = Field(None, description="A row for each user and friend.")
    members: Location | None = Field(None, description="A row for each group and member.")
    member_events: Location | None = Field(None, description="What members did by themselves.")


PATH_KEYS = tuple(TablesConfig.model_fields)
LOCATION_KEYS = (*PATH_KEYS, "warm_start")
"""`vectors` and `text_encoder` hold paths too. `Config.locations` has all."""


class TrainingConfig(Settings):
    """The model, and how it is trained."""

    model: str = Field("din", description="Its name. See `tfattnrec models`.")
    task: str | None = Field(None, description="For a model that has several, as `narm` does.")
    warm_start: Location | None = Field(
        None, description="A run folder whose weights training starts from."
    )
    vectors: dict[str, Location] = Field(
        {}, description="Columns, each with a file of pretrained vectors to start from."
    )
    freeze_vectors: bool = Field(False, description="Keep those vectors as they are.")
    epochs: PositiveInt = Field(20, description="The most epochs, and as many for fine-tuning.")
    patience: PositiveInt = Field(
        3,
        description="Stop after this many epochs without a lower validation log loss or, by task, "
        "a better NDCG, RMSE or F1. The best epoch is kept.",
    )
    batch_size: PositiveInt | None = Field(
        None,
        description="Samples in a step. By default the model's own, halved on a small log until an "
        "epoch has 50 steps, down to 32.",
    )
    learning_rate: PositiveFloat | None = Field(
        None, description="Of row-sparse Adam. By default the model's own."
    )
    training_seed: int | None = Field(
        None,
        ge=0,
        lt=2**31,
        description="Takes the place of `seed` in training alone, so that the split and the "
        "held-out negatives stay.",
    )
    strategy: Literal["auto", "one-device", "mirrored", "multi-worker"] = Field(
        "auto", description="Which devices train."
    )
    precision: Literal["float32", "mixed_float16", "mixed_bfloat16"] = Field(
        "float32", description="In training only."
    )


class Config(TrainingConfig, DataConfig, TablesConfig):
    """Everything that a training run needs."""

    version: Literal[1] = 1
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
