"""How a log becomes samples. Each class is a section of `docs/configuration.md`."""

import codecs
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any, Literal, get_args

from pydantic import (
    BeforeValidator,
    Field,
    PositiveInt,
    ValidationError,
    field_validator,
    model_validator,
)

from tfattnrec.config.settings import COMMA_SEPARATED, Location, Names, Settings
from tfattnrec.protocol import MAX_HISTORY, MAX_K
from tfattnrec.values import as_id

AUTO, LEAVE_ONE_OUT = "auto", "leave-one-out"

Kind = Literal["categorical", "multi", "numeric", "vector", "text"]
NegativeSampling = Literal["uniform", "popularity"]
Column = Annotated[str | None, BeforeValidator(lambda v: None if v in ("none", "None") else v)]
Share = Annotated[float, Field(gt=0, lt=1)]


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

    encoding: str = Field("utf-8", description="Of all text files, such as `cp1252` or `utf-16`.")
    header: Names = Field((), description="The columns of a file that has no header row.")
    date_order: Literal["auto", "day-first", "month-first", "year-first"] = Field(
        "auto", description="For dates like 03/04/2024, where the column does not show it."
    )
    time_format: Literal["auto", "seconds", "spreadsheet"] = Field(
        "auto", description="Whether times like 45352.5 count seconds, or days as in a spreadsheet."
    )

    @field_validator("encoding")
    @classmethod
    def _is_known(cls, encoding: str) -> str:
        try:
            "".encode(encoding)
        except LookupError:
            raise ValueError("give the name of an encoding, such as cp1252 or utf-16") from None
        return codecs.lookup(encoding).name.removesuffix("-sig")


class ColumnsConfig(Settings):
    """Which column plays which role. `auto` takes the default one, if any. `none` takes none."""

    user: Column = Field(
        AUTO, description="The user's column. By default `user_id`, or `group_id` with members."
    )
    item: str = Field("item_id", description="The item's column.")
    time: Column = Field(AUTO, description="The time's column. By default `timestamp`.")
    session: Column = Field(AUTO, description="Stands in for the user. By default `session_id`.")
    label: Column = Field(
        AUTO,
        description='A 0/1 column, a rule such as "rating>=4", or `none`. For a text model, the '
        "ratings, tags or classes. By default `label`, `rating` or `tags`.",
    )
    slot: Column = Field(
        None, description="The column of an impression's place on its page, for `dstn`."
    )
    weight: Column = Field(None, description="The column of how much each row counts.")
    history_column: Column = Field(
        None, description="The column that lists each row's earlier items, oldest first."
    )
    history_padding: Annotated[Column, BeforeValidator(lambda v: v if v is None else as_id(v))] = (
        Field(
            AUTO, description="The id that pads those lists. By default 0, unless that is an item."
        )
    )
    friend: str = Field("friend_id", description="In the table of friends, the friend's column.")
    member: str = Field(
        AUTO,
        description="In the table of members, the member's column. By default `member_id` "
        "or `user_id`.",
    )


class FeaturesConfig(Settings):
    """A feature is written as `NAME[:TYPE[:WIDTH]]`, or with the keys `name`, `type`, `width`."""

    features: Features = Field((), description="A feature of the request, such as the device.")
    item_features: Features = Field(
        (), description="One that is fixed for each item, such as its category."
    )
    user_features: Features = Field((), description="One that is fixed for each user.")
    candidate_features: Features = Field((), description="A feature of one showing of an item.")
    history_features: Features = Field(
        (), description="One that is known only once an event is past."
    )
    min_count: PositiveInt = Field(2, description="A value seen less often in training is unknown.")
    hash_buckets: dict[str, PositiveInt] = Field(
        {}, description="Column names, each with the size of a table to hash it into."
    )


class SamplesConfig(Settings):
    """The split, histories and negatives."""

    split: tuple[Share, Share, Share] | Literal["leave-one-out"] = Field(
        (0.8, 0.1, 0.1),
        description="The shares of training, validation and test, or `leave-one-out`.",
    )
    max_validation: int = Field(
        10_000,
        ge=0,
        description="With a `test` file, the most events that are cut from the log for "
        "validation. 0 cuts the whole share.",
    )
    window: int | None = Field(
        None,
        ge=2,
        description="For a log with a file a day: use this many of the newest, and hold out the "
        "last. Nothing is then split by shares.",
    )
    held_out_spans: PositiveInt = Field(1, description="How many of them validate and test.")
    history_spans: int | None = Field(
        None, ge=0, description="How many older ones are read for histories. By default, all."
    )
    history_length: int = Field(
        50,
        gt=0,
        le=MAX_HISTORY,
        description="The clicks in a history, and apart from them the non-clicks.",
    )
    negatives: int = Field(
        4,
        gt=0,
        le=1000,
        description="Drawn for each click, for a pairwise model or in a log without labels.",
    )
    negative_sampling: NegativeSampling = Field("uniform", description="How they are drawn.")
    keep_negatives: float = Field(
        1.0, gt=0, le=1, description="The share of real non-clicks that an epoch trains on."
    )
    seed: int = Field(
        0,
        ge=0,
        lt=2**31,
        description="For weights, sample order, dropout, negatives and a split at random.",
    )

    @field_validator("split", mode="wrap")
    @classmethod
    def _adds_up(cls, value: Any, check: Callable[[Any], Any]) -> Any:
        with suppress(ValidationError):
            if (split := check(value)) == LEAVE_ONE_OUT or abs(sum(split) - 1) < 1e-6:
                return split
        raise ValueError(f"give three shares above 0 that add up to 1, or {LEAVE_ONE_OUT}")


class ListsConfig(Settings):
    """How lists of items are measured."""

    k: Annotated[tuple[Annotated[int, Field(gt=0, le=MAX_K)], ...], COMMA_SEPARATED] = Field(
        (),
        description="The lengths at which they are measured: by default 10 and 20, and for tags 1, "
        "3 and 5. The largest picks the epoch, and gates the pipeline.",
    )
    exclude_seen: bool | None = Field(
        None,
        description="Leave a user's earlier items out of their list, in evaluation and in requests "
        "that do not say. By default, only pairwise models do.",
    )
    test_negatives: int = Field(
        0,
        ge=0,
        le=1000,
        description="Rank each held-out click against this many sampled items. With 0 it is the "
        "whole catalogue.",
    )


class TextConfig(Settings):
    """For reviews, posts and texts of several domains."""

    text: Names = Field((), description="The columns that a text is in. By default, `text`.")
    text_length: int | None = Field(
        None,
        gt=0,
        le=1000,
        description="The words that are read: by default 64 of a review, 100 of a post, 200 of a "
        "text to classify and 32 of a feature.",
    )
    reviews: int = Field(
        10, gt=0, le=100, description="The reviews that are read of each user and each item."
    )
    text_encoder: Location | None = Field(
        None,
        description="For `deepclfm`: a folder with a Hugging Face encoder, or its name, which "
        "downloads it.",
    )
    domain: Column = Field(
        AUTO, description="For classification, the domain's column. By default `domain`."
    )
    target_domain: Annotated[str | None, BeforeValidator(lambda v: as_id(v) or None)] = Field(
        None, description="The domain that the model is for."
    )


class DataConfig(TextConfig, ListsConfig, SamplesConfig, FeaturesConfig, ColumnsConfig, FileConfig):
    """All that `Events` takes beside its tables."""
