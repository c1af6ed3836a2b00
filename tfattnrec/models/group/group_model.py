"""What models of groups share: a group is its members, and has no id of its own."""

from typing import Any

from pydantic import Field

from tfattnrec.backend import keras, tf
from tfattnrec.layers import Steps
from tfattnrec.protocol import MAX_MEMBERS, MEMBER_COUNT, MEMBERS
from tfattnrec.schema import PADDING, Feature, Schema
from tfattnrec.tasks.naming import ids_at
from tfattnrec.tasks.neighbours import Neighbours
from tfattnrec.tasks.rules import Tensors
from tfattnrec.tasks.sources import SOURCES
from tfattnrec.tasks.top_k import PairwiseModel, Request


class GroupModel(PairwiseModel):
    """Members whom training never saw have no say, unless they have features."""

    needs = ("members",)
    needs_history = False
    source_kind = "members"
    clicks_read = 0

    class Options(PairwiseModel.Options):
        id_dropout: float = PairwiseModel.Options.option("id_dropout", 0.01)
        user_embedding: bool = Field(False, description="Add a vector for each group's own id.")

    def __init__(self, schema: Schema, **options: Any) -> None:
        super().__init__(schema, **options)
        self.groups = Neighbours(schema.groups)
        self.of_member: keras.layers.Dense | None = None

    @property
    def features(self) -> list[Feature]:
        return [*super().features, *self.schema.of("member")]

    def choose_sources(self, inputs: Tensors) -> tf.Tensor:
        """The members that a request lists take the place of the group's stored ones."""
        rows = self.groups(inputs["user"], inputs["time"], MAX_MEMBERS)
        if MEMBERS in inputs:
            count, given = inputs[MEMBER_COUNT][:, None], inputs[MEMBERS]
            given = tf.pad(given, [[0, 0], [0, MAX_MEMBERS - tf.shape(given)[1]]])
            places = tf.range(MAX_MEMBERS)
            repeats = (given[:, :, None] == given[:, None]) & (places[:, None] > places)
            given = tf.where((places < count) & ~tf.reduce_any(repeats, axis=-1), given, PADDING)
            rows = tf.ensure_shape(tf.where(count > 0, given, rows), rows.shape)
        known = [self.embeddings.has(feature, rows) for feature in self.schema.of("member")]
        return tf.where(tf.reduce_any(known, axis=0), rows, PADDING)

    def names(self, inputs: Tensors) -> Tensors:
        return {"members": ids_at(inputs[SOURCES], self.schema.members)}

    def members(self, request: Request) -> tuple[Steps, tf.Tensor]:
        """As catalogue rows, and as vectors [R, D] in the space of the items."""
        rows = request.inputs[SOURCES]
        members = Steps.pack(rows, rows != PADDING)
        vectors = self.embeddings.joined(members.values, "member")
        if vectors.shape[-1] != self.item_width:
            self.of_member = self.of_member or keras.layers.Dense(self.item_width, use_bias=False)
            vectors = self.of_member(vectors)
        return members, vectors
