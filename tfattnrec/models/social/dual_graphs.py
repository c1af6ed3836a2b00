"""DANSER's four graph attention networks and their fusion, for ratings and clicks alike."""

from typing import Any, Literal, NamedTuple

from pydantic import Field

from tfattnrec.backend import keras, tf
from tfattnrec.config import Settings
from tfattnrec.layers import MLP, GraphAttention, Steps, UniformAttention
from tfattnrec.layers.steps import ages, take
from tfattnrec.models import options as opt
from tfattnrec.models.social.related_items import related_items
from tfattnrec.protocol import ABSENT
from tfattnrec.schema import PADDING, Schema, Scope
from tfattnrec.tasks.embeddings import Embeddings
from tfattnrec.tasks.naming import ids_at
from tfattnrec.tasks.neighbours import Neighbours
from tfattnrec.tasks.rules import Tensors
from tfattnrec.tasks.sources import SOURCES

ARMS = [
    f"{user} user, {item} item" for user in ("static", "dynamic") for item in ("static", "dynamic")
]


class GraphOptions(Settings):
    attention: Literal["graph", "none"] = opt.attention("graph")
    graphs: Literal["both", "users", "items", "none"] = Field(
        "both", description="Without its graph, a user or an item attends only to itself."
    )
    fusion: Literal["bandit", "learned", "mean", "max", "concat"] = Field(
        "bandit", description="How the four arms become one score."
    )
    neighbours: int = Field(10, gt=0, le=100, description="Friends, and related items, of a pair.")
    list_length: int = Field(10, gt=0, le=1000, description="A user's items, and an item's users.")
    related_items: int = Field(20, gt=0, le=1000, description="The most that an item is linked to.")
    min_users: int = Field(5, gt=0, description="An item with fewer has no related items.")
    min_common_users: int = Field(2, gt=0, description="What two related items must share.")
    graph_dim: int = Field(16, gt=0, le=4096, description="The width of a node in the graphs.")
    tower_units: opt.Units = Field((16, 8, 4), min_length=1, description="Of each arm's tower.")
    policy_heads: int = Field(4, gt=0, le=64, description="Their mean is the bandit's policy.")


class Arms(NamedTuple):
    fused: tf.Tensor
    """[B, N]"""
    shifts: tf.Tensor
    """[B, N, 4]: each arm's own output, less the fused one."""
    policy: tf.Tensor | None
    """[B, N, 4], of a bandit."""
    attention: Tensors

    def policy_loss(self, losses: tf.Tensor) -> tf.Tensor:
        """[B], from each arm's loss. Its gradient is REINFORCE's expected one, and its value 0."""
        if self.policy is None:
            return tf.zeros(tf.shape(losses)[:1])
        policy = tf.cast(self.policy, tf.float32)
        expected = tf.reduce_mean(tf.reduce_sum(policy * tf.stop_gradient(losses), -1), -1)
        return expected - tf.stop_gradient(expected)


class DualGraphs(keras.layers.Layer):
    def __init__(self, schema: Schema, options: Any) -> None:
        super().__init__()
        self.schema, self.options = schema, options
        limits = options.related_items, options.min_users, options.min_common_users
        self.friends = Neighbours(schema.friends)
        self.related = Neighbours(related_items(schema.interactions, *limits))
        self.lists = {
            "user": Neighbours(schema.interactions),
            "item": Neighbours(schema.interactions, reverse=True),
        }
        self.project = {
            scope: keras.layers.Dense(options.graph_dim, use_bias=False) for scope in self.lists
        }
        self.sides = {scope: _Side(options, self._has_graph(scope)) for scope in self.lists}
        self.fuse = _Fusion(options)

    def choose_friends(self, inputs: Tensors) -> tf.Tensor:
        friends = self.friends(inputs["user"], _times(inputs), self.options.neighbours)
        return friends * int(self._has_graph("user"))

    def names(self, inputs: Tensors, items: tf.Tensor) -> Tensors:
        return {
            "friends": ids_at(inputs[SOURCES], self.schema.users),
            "related_items": ids_at(self._related_to(items, _times(inputs)), self.schema.items),
            "arms": tf.tile([ARMS], [tf.size(items), 1]),
        }

    def call(
        self,
        inputs: Tensors,
        items: tf.Tensor,
        tables: Embeddings,
        clicked: tf.Tensor | None = None,
    ) -> Arms:
        """For `items` [B, N]. Unless `clicked` [B, T] gives the user's items, N must be 1."""
        users, times, shape = inputs["user"], _times(inputs), tf.shape(items)
        width, count = self.options.graph_dim, self.options.neighbours
        flat = tf.reshape(items, [-1])
        of_pairs, pair_times = (tf.repeat(each, shape[1]) for each in (users, times))

        def side(
            scope: Scope, own: tf.Tensor, own_list: tf.Tensor, rows: tf.Tensor, at: tf.Tensor
        ) -> Steps:
            steps = Steps.pack(rows, rows != PADDING)
            lists, _ = self.lists[scope].newest(
                steps.values, steps.spread(at), self.options.list_length
            )
            neighbours = steps.with_values(self._nodes(tables, scope, steps.values, lists, False))
            return neighbours.append(self._nodes(tables, scope, own, own_list, None))

        if clicked is None:
            clicked = self._list_without("user", users, times, flat)
        raters = self._list_without("item", flat, pair_times, of_pairs)
        of_users = side("user", users, clicked, inputs[SOURCES], times)
        of_items = side("item", flat, raters, self._related_to(flat, pair_times), pair_times)

        def by_pair(values: tf.Tensor, last: int) -> tf.Tensor:
            return tf.reshape(values, [shape[0], shape[1], last])

        p = tf.repeat(of_users.last()[:, None, :width], shape[1], axis=1)
        q = by_pair(of_items.last()[:, :width], width)
        user_vectors, friends = self.sides["user"](of_users, q)
        item_vectors, related = self.sides["item"](of_items, tf.reshape(p, [-1, 1, width]))
        arms = self.fuse([u * by_pair(i, width) for u in user_vectors for i in item_vectors], p, q)

        attention = {}
        if self._has_graph("user"):
            static, dynamic = (tf.ensure_shape(x, [None, None, count + 1]) for x in friends)
            attention = {"friends": dynamic[..., :-1], "friends_static": static[..., :-1]}
            attention["own_attention"] = dynamic[..., -1]
        if self._has_graph("item"):
            static, dynamic = (by_pair(x, count + 1)[..., :-1] for x in related)
            attention |= {"related_items": dynamic, "related_items_static": static}
        return arms._replace(attention=attention | arms.attention)

    def _has_graph(self, scope: str) -> bool:
        return self.options.graphs in ("both", f"{scope}s")

    def _related_to(self, items: tf.Tensor, times: tf.Tensor) -> tf.Tensor:
        return self.related(items, times, self.options.neighbours) * int(self._has_graph("item"))

    def _list_without(
        self, scope: str, rows: tf.Tensor, times: tf.Tensor, other: tf.Tensor
    ) -> tf.Tensor:
        """A pair's own event would give it away. The list closes up, so no gap shows it either."""
        lists, _ = self.lists[scope].newest(rows, times, self.options.list_length + 1)
        kept = (lists != PADDING) & (lists != other[:, None])
        return tf.where(kept & (ages(kept) <= self.options.list_length), lists, PADDING)

    def _nodes(
        self,
        tables: Embeddings,
        scope: Scope,
        rows: tf.Tensor,
        lists: tf.Tensor,
        training: bool | None,
    ) -> tf.Tensor:
        """[R, 3D]: each node's vector, and the highest and lowest values in its list's vectors.

        Only a sample's own pair is looked up as in `training`. The penalty is divided by an id's
        own events, so it would wipe out a friend of many who has few.
        """
        other: Scope = "item" if scope == "user" else "user"
        # Padding repeats a real one, which changes neither end and is far cheaper than a mask.
        filler = tf.reduce_max(lists, axis=1, keepdims=True)
        distinct, places = tf.unique(tf.reshape(tf.where(lists == PADDING, filler, lists), [-1]))
        vectors = self.project[other](tables.joined(distinct, other, training=False))
        vectors *= tf.cast(distinct != PADDING, vectors.dtype)[:, None]
        listed = take(vectors, tf.transpose(tf.reshape(places, tf.shape(lists))))
        own = self.project[scope](tables.joined(rows, scope, training))
        return tf.concat([own, tf.reduce_max(listed, axis=0), tf.reduce_min(listed, axis=0)], -1)


class _Side(keras.layers.Layer):
    """The static and the dynamic network over one graph, whose last step is the node itself."""

    def __init__(self, options: Any, has_graph: bool) -> None:
        super().__init__()
        kind = GraphAttention if has_graph and options.attention != "none" else UniformAttention
        self.attention = [kind(), kind()]
        # The arms multiply the two sides. From a bias of 1, each side counts from the first step.
        self.transform = [
            keras.layers.Dense(options.graph_dim, bias_initializer="ones") for _ in self.attention
        ]

    def call(self, nodes: Steps, other: tf.Tensor) -> tuple[list[tf.Tensor], list[tf.Tensor]]:
        """Both networks' outputs [M, n, D] and weights [M, n, K + 1], for `other` [M, n, D]."""
        static, high, low = tf.split(nodes.values[:, None], 3, axis=-1)
        # The largest product with any item of a list is that with its highest or lowest value.
        dynamic = tf.maximum(high * nodes.spread(other), low * nodes.spread(other))
        outputs, weights = [], []
        for values, transform, attend in zip(
            (static, dynamic), self.transform, self.attention, strict=True
        ):
            keys = nodes.with_values(transform(values))
            pooled, own = attend(keys.last(), keys, return_weights=True)
            outputs.append(pooled)
            weights.append(own + tf.zeros_like(other[..., :1]))
        return outputs, weights


class _Fusion(keras.layers.Layer):
    def __init__(self, options: Any) -> None:
        super().__init__()
        *hidden, last = options.tower_units
        self.how, self.heads = options.fusion, options.policy_heads
        self.towers = [MLP(hidden, last, "tanh") for _ in ARMS]
        self.output_layer = keras.layers.Dense(
            1, kernel_initializer=keras.initializers.VarianceScaling(0.01)
        )
        self.policy = keras.layers.Dense(self.heads * len(ARMS), kernel_initializer="zeros")

    def call(
        self, products: list[tf.Tensor], p: tf.Tensor, q: tf.Tensor, training: bool | None = None
    ) -> Arms:
        features = [tf.tanh(tower(x - 1)) for tower, x in zip(self.towers, products, strict=True)]
        if self.how == "concat":
            outputs = self.output_layer(tf.concat(features, axis=-1))
        else:
            outputs = tf.concat([self.output_layer(each) for each in features], axis=-1)
        if self.how not in ("bandit", "learned"):
            fused = (tf.reduce_max if self.how == "max" else tf.reduce_mean)(outputs, axis=-1)
            return Arms(fused, outputs - fused[..., None], None, {})

        is_bandit, context = self.how == "bandit", tf.concat([p, q, p * q], axis=-1)
        logits = self.policy(tf.stop_gradient(context) if is_bandit else context)
        policy = shares = (
            tf.add_n(list(map(tf.nn.softmax, tf.split(logits, self.heads, -1)))) / self.heads
        )
        if is_bandit and training:
            draws = tf.cast(tf.random.uniform(tf.shape(policy[..., :1])), policy.dtype)
            arm = tf.reduce_sum(tf.cast(tf.cumsum(policy[..., :-1], axis=-1) < draws, tf.int32), -1)
            shares = tf.one_hot(arm, len(ARMS), dtype=policy.dtype)
        fused = tf.reduce_sum(shares * outputs, axis=-1)
        return Arms(
            fused, outputs - fused[..., None], policy if is_bandit else None, {"arms": policy}
        )


def _times(inputs: Tensors) -> tf.Tensor:
    """A rating has a time only in training. Later on, all of the training part is past."""
    return inputs.get("time", tf.fill(tf.shape(inputs["user"]), tf.constant(ABSENT, tf.int64)))
