"""Writes the tables of docs/configuration.md from the settings' classes: `make docs`."""

import inspect
import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic.fields import FieldInfo

from tfattnrec.config import Settings, data, pipeline, whole
from tfattnrec.tasks import ranking, text, top_k

PAGE = Path(__file__).parents[1] / "docs/configuration.md"
MARK = "<!-- `make docs` writes the rest of this page from the code. -->"
SECTIONS = {
    "Tables": (whole.TablesConfig, "[Files](data.md#files) and [Influence](influence.md)"),
    "Text files": (data.FileConfig, "[Files](data.md#files)"),
    "Columns": (data.ColumnsConfig, "[Columns](data.md#columns)"),
    "Features": (data.FeaturesConfig, "[Features](data.md#features)"),
    "Samples": (data.SamplesConfig, "[Data](data.md#the-split) and [Retraining](retraining.md)"),
    "Lists": (data.ListsConfig, "[Lists](lists.md#evaluation)"),
    "Text": (data.TextConfig, "[Text](text.md)"),
    "Training": (whole.TrainingConfig, "[Keras](keras.md) and [Devices](devices.md)"),
    "Pipeline": (
        pipeline.PipelineConfig,
        "[Pipeline](pipeline.md) and [Retraining](retraining.md)",
    ),
    "Kubeflow": (pipeline.KubeflowConfig, "[Kubeflow](../pipelines/README.md)"),
}
PREFIXES = {"Pipeline": "pipeline.", "Kubeflow": "pipeline.kubeflow."}
BASES = {
    "ranking": ranking.RankingModel,
    "next item": top_k.NextItemModel,
    "pairwise": top_k.PairwiseModel,
    "reviews": text.ReviewModel,
    "tagging": text.TaggingModel,
    "classification": text.ClassificationModel,
}


def page() -> str:
    sections = [settings(title, *each) for title, each in SECTIONS.items()]
    written = PAGE.read_text(encoding="utf-8").partition(MARK)[0]
    return written + "\n\n".join([MARK, *sections, model_options()]) + "\n"


def settings(title: str, group: type[Settings], links: str) -> str:
    rows = [
        [f"`{PREFIXES.get(title, '')}{key}`", default(key, field), meaning(field)]
        for key, field in group.model_fields.items()
        if not isinstance(field.default, Settings)
    ]
    intro = f"{inspect.getdoc(group)} See {links}."
    return f"## {title}\n\n{intro}\n\n{table(['Key', 'Default', 'Meaning'], rows)}"


def model_options() -> str:
    options: dict[tuple[str, str], dict[str, Any]] = defaultdict(dict)
    for task, base in BASES.items():
        for key, field in base.Options.model_fields.items():
            options[key, meaning(field)][task] = field.default
    rows = [[f"`{key}`", by_task(defaults), text] for (key, text), defaults in options.items()]
    return (
        "## Model options\n\n"
        "These go under `options`, or stand beside the other keys. Every model of a task has\n"
        "those that name it, for [these reasons](keras.md#defaults-and-why).\n"
        "[Its page](models/README.md) lists its others, and any default of its own.\n\n"
        + table(["Option", "Default", "Meaning"], sorted(rows))
    )


def default(key: str, field: FieldInfo) -> str:
    if key in ("batch_size", "learning_rate"):
        return by_task({task: getattr(base, key) for task, base in BASES.items()})
    return shown(field.default)


def by_task(defaults: dict[str, Any]) -> str:
    tasks = defaultdict(list)
    for task, value in defaults.items():
        tasks[shown(value) or "none"].append(task)
    return "<br>".join(f"{value}: {', '.join(names)}" for value, names in tasks.items())


def meaning(field: FieldInfo) -> str:
    words = [field.description]
    if get_origin(field.annotation) is Literal and len(get_args(field.annotation)) > 1:
        words.append(f"One of {', '.join(map(shown, get_args(field.annotation)))}.")
    words += [f"At most {each.le:,}." for each in field.metadata if getattr(each, "le", 0) > 1]
    return " ".join(words)


def shown(value: Any) -> str:
    """As it is written in YAML, and nothing for what is unset."""
    return "" if value in (None, (), {}) else "`{}`".format(json.dumps(value).replace('"', ""))


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
