"""Writes docs/models/NAME.md for each model, from its docstring and its options: `make docs`."""

import inspect
import re
import textwrap
import typing
from pathlib import Path

import tfattnrec as ta
from scripts.configuration_page import meaning, shown, table
from tfattnrec.tasks import Recommender
from tfattnrec.tasks.ranking import RankingModel
from tfattnrec.tasks.text import ClassificationModel, RatingModel, TaggingModel, TextModel
from tfattnrec.tasks.text.model import TextOptions
from tfattnrec.tasks.top_k import NextItemModel, PairwiseModel

FOLDER = Path(__file__).parents[1] / "docs/models"
HEADINGS = ("When to use", "Inputs", "Without times", "Weights", "Departures", "What we chose")
BASES = {base.task_name: base for base in (RankingModel, NextItemModel, PairwiseModel)}


class TextPage(typing.NamedTuple):
    section: str
    """Of docs/text.md."""
    inputs: str
    file: str


TEXT_PAGES = {
    RatingModel.task_name: TextPage(
        "ratings-from-reviews",
        "Reviews with a `user_id`, an `item_id`, a `rating` and a `text`.",
        "reviews.csv",
    ),
    TaggingModel.task_name: TextPage(
        "tags-for-posts", "Posts with a `text` and `tags`.", "posts.csv"
    ),
    ClassificationModel.task_name: TextPage(
        "classes-across-domains",
        "Texts with a `text`, a `label` and, to transfer, a `domain`.",
        "texts.csv",
    ),
}

NEEDS = {
    "friends": "a table of friends",
    "members": "a table of members",
    "clock": "a time for each event",
    "item features": "features of the items",
}


def page(model: type[Recommender]) -> str:
    summary, _, rest = inspect.cleandoc(model.__doc__).partition("\n\n")
    description, *parts = re.split(rf"^({'|'.join(HEADINGS)}):\n", rest, flags=re.MULTILINE)
    given = {
        heading: textwrap.dedent(text).strip()
        for heading, text in zip(parts[::2], parts[1::2], strict=True)
    }
    ranks = model.task_name == "ranking"
    additions = "keras.md#defaults-and-why" if ranks else "lists.md#what-all-these-models-share"
    results = f"benchmarks.md#{'ranking' if ranks else 'lists'}"
    if text_page := TEXT_PAGES.get(model.task_name):
        additions, results = "text.md#what-all-text-models-share", f"text.md#{text_page.section}"
    if model.source_kind:
        results = f"influence.md#{model.source_kind}"
    if issubclass(model, RatingModel) and "reviews" not in model.needs:
        additions = "text.md#ratings-from-reviews"
    chosen = given.get("What we chose")
    shared = f"It has the [additions that all {model.task_name} models share](../{additions})."
    sections = {
        "When to use it": given["When to use"],
        "How it works": re.sub(r"(?m)(^    .*\n)+", fenced, description).strip(),
        "Inputs": "\n\n".join(filter(None, [inputs(model), given.get("Inputs")])),
        "Without times": given.get("Without times"),
        "Options": options(model),
        "Example": example(model),
        "Attention weights": given.get("Weights"),
        "What we chose" if chosen else "Departures from the paper": "\n\n".join(
            filter(None, [chosen, given.get("Departures"), shared])
        ),
    }
    head = (
        "<!-- `make docs` writes this page from the model's class. -->\n"
        f"# `{model.registered_name}`\n\n{summary}\n"
        f"See [how it compares](../{results}), or "
        "[choose another](README.md).\n"
    )
    return head + "".join(f"\n## {name}\n\n{text}\n" for name, text in sections.items() if text)


def fenced(block: re.Match[str]) -> str:
    return f"```text\n{textwrap.dedent(block[0])}```\n"


def inputs(model: type[Recommender]) -> str:
    if needs := [NEEDS[need] for need in model.needs if need in NEEDS]:
        log = "ratings" if issubclass(model, RatingModel) else "clicks"
        page = f"../influence.md#{model.source_kind}"
        return f"A log of {log}, with {' and '.join(needs)}. See [Influence]({page})."
    if text_page := TEXT_PAGES.get(model.task_name):
        return f"{text_page.inputs} See [Text](../text.md)."
    if model.task_name == "ranking" and not model.needs_history:
        return (
            "An item column and any features. A user and a time are optional: with both, the "
            "history\nis summed up in further fields."
        )
    if model.task_name != "ranking":
        who = "a user (or a session), an item and a time or a position"
        if not model.needs_history:
            who = "users who come back and an item"
        return (
            f"A log of clicks with {who}.\n"
            "It takes all features but those of candidates. See [Lists](../lists.md)."
        )
    text = "A log with a user (or a session), an item and a time, and any features."
    if issubclass(model, ta.models.TimeAwareModel):
        return f"{text} It reads the times,\nso send them in requests."
    return f"{text} Requests need no times."


def options(model: type[Recommender]) -> str:
    """Those that the model adds, or gives a default of its own."""
    common = BASES.get(model.task_name, TextModel).Options.model_fields
    if issubclass(model, TextModel):
        common = common | TextOptions.model_fields
    rows = [
        [f"`{name}`", shown(field.default), meaning(field)]
        for name, field in model.Options.model_fields.items()
        if name not in common or field.default != common[name].default
    ]
    if "batch_size" in vars(model):
        rows.append(["`batch_size`", shown(model.batch_size), "A setting, beside the options."])
    others = "It also has the [common options](../configuration.md#model-options)."
    return f"{table(['Option', 'Default', 'Meaning'], rows)}\n\n{others}"


def example(model: type[Recommender]) -> str:
    name, task = model.label(), model.task_name
    tables = [need for need in model.needs if need in ("friends", "members")]
    flags = name if ta.models.unique_name(model) == name else f"{name} --task {task}"
    flags += "".join(f" --{table} {table}.csv" for table in tables)
    arguments = "".join(f', {table}="{table}.csv"' for table in tables)
    if "sources" in model.Options.model_fields:
        flags, arguments = f"{flags} --items regions.csv", ', items="regions.csv"'
    if text_page := TEXT_PAGES.get(task):
        return text_example(model, "ratings.csv" if tables else text_page.file, flags, arguments)
    arguments += ', item_features=["category"]'
    split = "" if task == "ranking" else f'"{task}"'
    return (
        f"```sh\ntfattnrec train clicks.csv --model {flags} --label clicked "
        f"--item-feature category --out runs/{name}\n```\n\n"
        "```python\nimport tfattnrec as ta\n\n"
        f'events = ta.Events("clicks.csv", label="clicked"{arguments})\n'
        f"train, validation, test = events.split({split})\n"
        f"model = ta.models.{model.__name__}(train.schema)\nmodel.compile()\n"
        "model.fit(train.dataset(1024), validation_data=validation.dataset(1024), epochs=3)\n```"
    )


def text_example(model: type[Recommender], file: str, flags: str, arguments: str) -> str:
    return (
        f"```sh\ntfattnrec train {file} --model {flags} --out runs/{model.label()}\n```\n\n"
        "```python\nimport tfattnrec as ta\n\n"
        f'events = ta.Events("{file}", task="{model.task_name}"{arguments})\n'
        "train, validation, test = events.split()\n"
        f"model = ta.models.{model.__name__}(train.schema)\nmodel.compile()\n"
        "model.fit(train.dataset(128), validation_data=validation.dataset(128), epochs=3)\n```"
    )


def pages() -> dict[Path, str]:
    ours = [m for m in ta.models.registered() if m.__module__.startswith("tfattnrec.")]
    return {FOLDER / f"{ta.models.unique_name(model)}.md": page(model) for model in ours}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
