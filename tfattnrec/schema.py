"""What a model knows about its data: columns, features, vocabularies and catalogues."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict, Field

from tfattnrec.config import Kind, NegativeSampling
from tfattnrec.protocol import MAX_HISTORY, input_name
from tfattnrec.values import DateNumbers

PADDING, UNKNOWN, FIRST_ID = 0, 1, 2
"""Every embedding table and catalogue starts with a row for padding and one for unknown ids."""

Scope = Literal["user", "item", "member", "context", "candidate", "history", "outcome"]
"""What a feature describes: the user, the item or a group's member (all fixed, so looked up in a
catalogue), the request, one candidate in one request, a past event, or an event's outcome, which no
request has."""

CATALOGUE_SCOPES: tuple[Scope, ...] = ("user", "item", "member")
REQUEST_SCOPES: tuple[Scope, ...] = ("context", "candidate", "history")
EVENT_SCOPES: tuple[Scope, ...] = (*REQUEST_SCOPES, "outcome")

TEXT, TARGET, DOMAIN = "text", "target", "domain"
"""The roles of a text task's features."""
LISTED = "history_listed"
"""The role of a column in which each row brings its own history."""


class Frozen(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", ser_json_bytes="base64", val_json_bytes="base64"
    )


class Table(Frozen):
    """The rows of one embedding table, which several features may share."""

    values: tuple[str, ...] | None = Field(repr=False)
    """The vocabulary, most frequent first, or None if ids are hashed.

    After a warm start, the earlier model's values come first.
    """
    counts: tuple[int, ...] = Field(repr=False)
    """The training events of each value, or of each hash bucket."""
    width: int | None = None

    @property
    def rows(self) -> int:
        return FIRST_ID + len(self.counts)


class Feature(Frozen):
    """One input of a model."""

    column: str
    scope: Scope
    kind: Kind
    size: int = 1
    """The length of a vector."""
    parts: int | None = None
    """The most components, such as image regions, that an item has. Each is one such vector."""
    width: int | None = None
    """The embedding's width, if not the model's `embedding_dim`."""
    table: str | None = None
    mean: tuple[float, ...] = Field((), repr=False)
    std: tuple[float, ...] = Field((), repr=False)
    role: str | None = None
    further_columns: tuple[str, ...] = ()
    """Those that a text goes on in."""
    words: int = 0
    """How many of a text are read."""
    hashtags: bool = True
    """Whether they stay in a text."""
    marks: str = ""
    padding: str | None = None
    """These two say how a listed history is written."""

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column, *self.further_columns)

    @property
    def key(self) -> str:
        """The feature's name in batches and requests."""
        return self.role or input_name(self.column, per_event=self.scope == "history")

    @property
    def is_text(self) -> bool:
        return self.kind in ("categorical", "multi", "text")

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one raw value."""
        if self.kind != "vector":
            return ()
        return (self.parts, self.size) if self.parts else (self.size,)


class Label(Frozen):
    """A label column, and the comparison that derives the label from it, if any."""

    column: str
    operator: str | None = None
    value: str | None = None


class Clock(Frozen):
    """How a time column is written."""

    unit: float | None = None
    """Microseconds in one step of a counter. Unix times need none, as each shows its own."""
    day_first: bool | None = None
    """Whether 03/04/2024 is in April, if other dates in the column settle that."""
    year_first: bool = False
    """Whether 03/04/05 is in 2003."""
    dates: DateNumbers | None = None
    """How its numbers stand for dates, if they do."""


class Columns(Frozen):
    """Which of the log's columns plays which role."""

    user: str | None
    item: str | None
    """A post needs none."""
    time: str | None
    label: Label | None
    clock: Clock = Clock()
    positional: bool = False
    """The time column orders a session, but is no clock."""
    slot: str | None = None
    """Orders a page, which is one user's events with one time. The top has the lowest number."""
    weight: str | None = None
    history: str | None = None
    """Lists each row's earlier items. No history is then made from other rows."""
    target_domain: str | None = None
    """If the log has others too. Only its rows are held out."""
    friend: str | None = None
    member: str | None = None
    """These two are in the tables of friends and of members. With members, a user is a group."""

    @property
    def has_clock(self) -> bool:
        return self.time is not None and not self.positional

    @property
    def has_history(self) -> bool:
        return bool(self.history or (self.user and self.time))


TOTALS = ("events", "clicks", "grades")


class Catalogue(Frozen):
    """All known users, items or members, with the raw values of their fixed features."""

    ids: tuple[str, ...] = Field((), repr=False)
    text: dict[str, tuple[str, ...]] = Field(default_factory=dict, repr=False)
    numbers: dict[str, bytes] = Field(default_factory=dict, repr=False)
    """Float32 arrays, which as bytes are compact and immutable."""
    events: tuple[int, ...] = Field((), repr=False)
    clicks: tuple[int, ...] = Field((), repr=False)
    grades: tuple[int, ...] = Field((), repr=False)
    """These three are totals over the training part."""
    titles: tuple[str, ...] = Field((), repr=False)
    """What people call each id, or "". Without an item table that has titles, there are none."""

    @classmethod
    def of(cls, ids: np.ndarray, values: Mapping[str, np.ndarray]) -> "Catalogue":
        return cls(
            ids=tuple(ids),
            text={key: tuple(raw) for key, raw in values.items() if raw.dtype == object},
            numbers={
                key: raw.astype("<f4").tobytes()
                for key, raw in values.items()
                if raw.dtype != object
            },
            events=(0,) * len(ids),
            clicks=(0,) * len(ids),
            grades=(0,) * len(ids),
        )

    def with_titles(self, by_id: Mapping[str, str]) -> "Catalogue":
        titles = tuple(by_id.get(each, "") for each in self.ids) if by_id else ()
        return self.model_copy(update={"titles": titles})

    def values(self, feature: Feature) -> np.ndarray:
        """The feature's raw value for each id."""
        if feature.is_text:
            return np.array(self.text[feature.key], dtype=object)
        return np.frombuffer(self.numbers[feature.key], "<f4").reshape(-1, *feature.shape)

    def id_array(self) -> np.ndarray:
        return np.array(self.ids, dtype=object)

    def rows(self, ids: Any) -> np.ndarray:
        """An id that it lacks gets `UNKNOWN`."""
        places = pd.Index(self.id_array()).get_indexer(np.asarray(ids, object))
        return FIRST_ID + places.astype(np.int32)


ALWAYS = -(2**62)
"""The time of a link that has none."""


class Links(Frozen):
    """Pairs of catalogue rows, each known from some second on."""

    packed: bytes = Field(repr=False)

    @classmethod
    def of(cls, owners: Any, others: Any, times: Any) -> "Links":
        """In one order, whatever that of the file was."""
        links = np.rec.fromarrays([owners, others, times], _LINK)
        return cls(packed=links[np.lexsort((times, others, owners))].tobytes())

    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The owners, the others and the times."""
        links = np.frombuffer(self.packed, _LINK)
        return links["owner"], links["other"], links["time"]


_LINK = np.dtype([("owner", "<i4"), ("other", "<i4"), ("time", "<i8")])


class Calendar(Frozen):
    """When the training part's events took place."""

    end: int
    """The second of the last."""
    hours: tuple[int, ...] = Field(repr=False)
    """The newest hours that have any, counted back from `end`."""


class Reviews(Frozen):
    """The training reviews that describe users and items, newest first."""

    per_document: int
    """The most that a model reads of one user, and of one item."""
    users: tuple[int, ...] = Field(repr=False)
    items: tuple[int, ...] = Field(repr=False)
    """Both are catalogue rows."""
    texts: tuple[str, ...] = Field(repr=False)
    ratings: tuple[float, ...] = Field(repr=False)
    vectors: bytes = Field(b"", repr=False)
    """Float16, from a pretrained encoder."""

    def vector_array(self) -> np.ndarray:
        """[reviews, F], where F is 0 without an encoder."""
        return np.frombuffer(self.vectors, "<f2").reshape(len(self.texts), -1)


class Protocol(Frozen):
    """How lists of items are made and judged."""

    k: tuple[int, ...] = (10, 20)
    """The lengths at which metrics are taken, shortest first."""
    exclude_seen: bool = False
    test_negatives: int = 0
    """How many sampled items a held-out target is ranked against. With 0 it is all items."""
    timeless: bool = False
    """The log has no times, so what a user has seen is the events of the earlier parts."""

    def history_length(self, of_model: int, training: bool) -> int:
        """A held-out sample lists more than the model reads, if all of it is to be excluded."""
        return MAX_HISTORY if self.exclude_seen and not training else of_model


class Witnesses(Frozen):
    """The keys of a few events of each part, as `data.witnesses` packs them."""

    training: bytes = Field(b"", repr=False)
    """After a warm start, these include the earlier model's."""
    validation: bytes = Field(b"", repr=False)
    test: bytes = Field(b"", repr=False)


class Giveaway(Frozen):
    """A column that alone nearly gives the label away."""

    column: str
    auc: float
    sure_clicks: float
    """The share of clicks in which its value all but promises one."""

    def warning(self, is_feature: bool = True) -> str:
        advice = (
            "If it is known only after the event, it cannot be sent in a request, and the metrics "
            "are too good: leave it out, or make it a --history-feature."
            if is_feature
            else "It may be an outcome, which is safe only as a --history-feature."
        )
        sure = f", and all but promises {self.sure_clicks:.0%} of the clicks" * (
            self.sure_clicks > 0.1
        )
        alone = f"Column {self.column!r} alone predicts the label with an AUC of {self.auc:.2f}"
        return f"{alone}{sure}. {advice}"


class Schema(Frozen):
    """All that is fitted to the data before training. It holds no weights."""

    version: Literal[1] = 1
    task: str = "ranking"
    protocol: Protocol = Protocol()
    split: str = "by time"
    """How the parts were made, in words."""
    columns: Columns
    features: tuple[Feature, ...]
    """These include the user's and the item's id."""
    tables: dict[str, Table]
    users: Catalogue
    items: Catalogue
    grade_std: float
    """The spread of the number that the label is derived from, as grades. Else it is 0."""
    history_length: int
    negatives: int
    """Negatives drawn for each click, or 0 if the model learns from real non-clicks."""
    negative_sampling: NegativeSampling
    keep_negatives: float = 1.0
    """The share of real non-clicks that an epoch trains on."""
    witnesses: Witnesses = Witnesses()
    giveaways: tuple[Giveaway, ...] = ()
    calendar: Calendar | None = None
    scale: tuple[float, float] | None = None
    """The lowest and the highest rating in training."""
    reviews: Reviews | None = None
    members: Catalogue = Catalogue()
    groups: Links | None = None
    """From each group among the `users` to its `members`."""
    friends: Links | None = None
    interactions: Links | None = None
    """From users to the items that they clicked or rated in training, if they have `friends`."""

    @property
    def base_rate(self) -> float:
        """The share of positives among training samples."""
        return sum(self.items.clicks) / sum(self.items.events) / (1 + self.negatives)

    @property
    def text(self) -> Feature | None:
        """The posts or the reviews."""
        return next((feature for feature in self.features if feature.role == TEXT), None)

    def of(self, *scopes: Scope) -> tuple[Feature, ...]:
        return tuple(feature for feature in self.features if feature.scope in scopes)

    def feature(self, key: str) -> Feature:
        return {feature.key: feature for feature in self.features}[key]

    def catalogue(self, scope: Scope) -> Catalogue:
        return {"user": self.users, "item": self.items, "member": self.members}[scope]
