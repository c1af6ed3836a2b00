from typing import Annotated, Any, Literal

from pydantic import Field

from tfattnrec.backend import keras, tf
from tfattnrec.config import COMMA_SEPARATED
from tfattnrec.layers import Recurrent, Steps
from tfattnrec.models import options as opt
from tfattnrec.models.registry import register
from tfattnrec.schema import PADDING, Feature, Schema
from tfattnrec.tasks.naming import ids_at
from tfattnrec.tasks.neighbours import Neighbours
from tfattnrec.tasks.rules import Tensors
from tfattnrec.tasks.sources import SOURCES
from tfattnrec.tasks.top_k import NextItemModel, Query, Request

DAY = 86_400


@register("dgrec")
class DGRec(NextItemModel):
    """Dynamic graph attention: a session, with the short-term and long-term interests of friends.

    Song et al., "Session-based Social Recommendation via Dynamic Graph Attention Networks"
    (WSDM 2019). One LSTM reads the user's session and the latest session of each friend k, whose
    embedding is e_k. In each layer a node n attends over its friends and itself:

        g_user = h = LSTM(session), and g_k = relu(W1 [LSTM(session of k), e_k])
        g_n = relu(W sum of softmax(g_n . g_k) * g_k)
        score = (W2 [h, g_user]) . v

    When to use:
        For next items where people follow each other, given as `--friends`. A user without
        friends is scored by their session, and one without a session by their friends.

    Weights:
        - `friends` [B, N, K]: those of the last layer.
        - `own_attention` [B, N]: what is left for the user.

    Departures:
        - A session is the clicks within `session_days` of the newest, not a calendar week. A
          friend's ends strictly before the request, and a friend with no such click is left out.
        - Friends' clicks are those of the training part, in tests as in the export. They are as
          fresh as the last training.
        - As in the authors' code, the last layer has no ReLU. The default width and samples are
          smaller than the paper's 100, and 10 and 15 friends.
    """

    needs = ("friends", "clock")
    source_kind = "friends"

    class Options(NextItemModel.Options):
        embedding_dim: int = opt.embedding_dim(64)
        user_embedding: bool = Field(True, description="Learn a vector for each friend's id.")
        attention: Literal["dot", "none"] = opt.attention("dot")
        sampled_friends: Annotated[
            tuple[Annotated[int, Field(gt=0, le=100)], ...], COMMA_SEPARATED
        ] = Field(
            (10, 5),
            min_length=1,
            max_length=3,
            description="For each layer: of the user, of each of those friends, and so on.",
        )
        friend_interests: Literal["both", "short-term", "long-term"] = Field(
            "both", description="A friend's latest session, their embedding, or both."
        )
        interests: Literal["both", "own", "social"] = Field(
            "both", description="What the score reads: h, g_user or both."
        )
        session_days: float = Field(7, gt=0, description="How far a session reaches back.")
        session_length: int = Field(20, gt=0, le=1000, description="Its most clicks.")
        dropout: float = opt.dropout(0.2, "the sessions' states")

    def __init__(self, schema: Schema, **options: Any) -> None:
        super().__init__(schema, **options)
        options, width = self.options, self.options.embedding_dim
        self.friends, self.clicks = Neighbours(schema.friends), Neighbours(schema.interactions)
        self.lstm = Recurrent(keras.layers.LSTMCell(width), rescale=True)
        self.drop = keras.layers.Dropout(options.dropout)
        self.of_friend = keras.layers.Dense(width, "relu")
        self.attention = opt.new_attention(options)
        self.graph_layers = [
            keras.layers.Dense(width, activation, use_bias=False)
            for activation in ["relu"] * (len(options.sampled_friends) - 1) + [None]
        ]
        self.to_items = keras.layers.Dense(self.item_width, use_bias=False)

    @property
    def features(self) -> list[Feature]:
        reads_ids = self.options.friend_interests != "short-term" and self._is_social
        return [f for f in super().features if reads_ids or f != self.schema.of("user")[0]]

    @property
    def clicks_read(self) -> int:
        return min(self.options.session_length, self.schema.history_length)

    @property
    def _is_social(self) -> bool:
        return self.options.interests != "own"

    def choose_sources(self, inputs: Tensors) -> tf.Tensor:
        friends = self._friends_of(inputs["user"], inputs["time"], self.options.sampled_friends[0])
        return friends * int(self._is_social)

    def names(self, inputs: Tensors) -> Tensors:
        return {"friends": ids_at(inputs[SOURCES], self.schema.users)}

    def query(self, request: Request) -> Query:
        own = self._session_state(request.clicks, request.times.of(request.clicks))
        if not self._is_social:
            return Query(self.to_items(own), {})
        links, friends = self._sampled(request.inputs)
        nodes = [own, *friends]
        for layer in self.graph_layers:
            attended = [
                self.attention(node, steps.with_values(of_friends).append(node), None, True)
                for node, of_friends, steps in zip(nodes, nodes[1:], links, strict=False)
            ]
            nodes = [layer(pooled) for pooled, _ in attended]
        weights = tf.ensure_shape(attended[0][1], [None, self.options.sampled_friends[0] + 1])
        parts = [nodes[0]] if self.options.interests == "social" else [own, nodes[0]]
        attention = {"friends": weights[:, :-1], "own_attention": weights[:, -1]}
        return Query(self.to_items(tf.concat(parts, axis=-1)), attention)

    def _sampled(self, inputs: Tensors) -> tuple[list[Steps], list[tf.Tensor]]:
        """For each hop, the friends as steps of the nodes before them, and their states."""
        links: list[Steps] = []
        times = [inputs["time"]]
        for hop, count in enumerate(self.options.sampled_friends):
            rows = self._friends_of(links[-1].values, times[-1], count) if hop else inputs[SOURCES]
            links.append(Steps.pack(rows, rows != PADDING))
            times.append(links[-1].spread(times[-1]))
        everyone = [steps.values for steps in links]
        states = self._friend_states(tf.concat(everyone, 0), tf.concat(times[1:], 0))
        parts = tf.split(states, [tf.size(rows) for rows in everyone], num=len(everyone))
        return links, [tf.ensure_shape(part, [None, states.shape[-1]]) for part in parts]

    def _friends_of(self, users: tf.Tensor, times: tf.Tensor, count: int) -> tf.Tensor:
        friends = self.friends(users, times, count)
        return tf.where(self.clicks.has_any(friends, times[:, None]), friends, PADDING)

    def _friend_states(self, friends: tf.Tensor, times: tf.Tensor) -> tf.Tensor:
        interests, parts = self.options.friend_interests, []
        if interests != "short-term" and self.embeddings.of("user"):
            parts.append(self.embeddings.joined(friends, "user") * self.options.embedding_dim**0.5)
        if interests != "long-term" or not parts:
            items, clicked_at = self.clicks.newest(friends, times, self.options.session_length)
            clicks = Steps.pack(items, items != PADDING)
            clicks = clicks.select(self._is_in_session(clicks, clicks.pick(clicked_at)))
            embedded = clicks.with_values(self.embeddings.joined(clicks.values, "item"))
            parts.append(self.drop(self.lstm(embedded).last()))
        return self.of_friend(tf.concat(parts, axis=-1))

    def _session_state(self, clicks: Steps, times: tf.Tensor) -> tf.Tensor:
        return self.drop(self.lstm(clicks.select(self._is_in_session(clicks, times))).last())

    def _is_in_session(self, clicks: Steps, times: tf.Tensor) -> tf.Tensor:
        """Clicks without times all are, up to the session's length."""
        newest = tf.gather(times, tf.range(tf.size(times)) + clicks.recency)
        is_recent = newest - times < max(round(self.options.session_days * DAY), 1)
        return is_recent & (clicks.recency < self.options.session_length)
