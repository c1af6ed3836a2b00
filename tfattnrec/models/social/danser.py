from typing import Any

from tfattnrec.backend import tf
from tfattnrec.layers.steps import ages
from tfattnrec.models import options as opt
from tfattnrec.models.ranking.history_model import Candidates, Context, HistoryModel
from tfattnrec.models.registry import register
from tfattnrec.models.social.dual_graphs import Arms, DualGraphs, GraphOptions
from tfattnrec.schema import PADDING, UNKNOWN, Schema
from tfattnrec.tasks import Recommender, Scores
from tfattnrec.tasks.embeddings import Embeddings
from tfattnrec.tasks.ranking import Request
from tfattnrec.tasks.rules import Tensors
from tfattnrec.tasks.text import Encoded, RatingModel

_SPREAD = 0.1
"""Of the starting vectors. The dynamic networks read their products, which must not vanish."""


class _WithGraphs(Recommender):
    needs = ("friends",)
    source_kind = "friends"
    graphs: DualGraphs

    @property
    def attends(self) -> bool:
        return self.options.graphs != "none" and super().attends

    def choose_sources(self, inputs: Tensors) -> tf.Tensor:
        return self.graphs.choose_friends(inputs)


@register("danser")
class DANSER(_WithGraphs, RatingModel):
    """Dual graph attention networks for ratings: friends and related items, static and dynamic.

    Wu et al., "Dual Graph Attention Networks for Deep Latent Representation of Multifaceted Social
    Effects in Recommender Systems" (WWW 2019). For a user u with the vector p and an item i with
    the vector q, four networks attend over a node and its neighbours:

        Ps = GAT(p_v) and Pd = GAT(max of q_j * q over the items j of v), for u's friends v
        Qs = GAT(q_j) and Qd = GAT(max of p_v * p over the users v of j), for i's related items j
        y_a = w . Tower_a(x_a), for the arms x = Ps * Qs, Ps * Qd, Pd * Qs and Pd * Qd
        rating = mean + biases + sum of pi_a * y_a, where pi = softmax(W [p, q, p * q])

    Training draws one arm from pi for each sample. The policy's reward is minus that arm's loss.

    When to use:
        For ratings where people trust or follow each other, given as `--friends`. With
        `--task ranking`, the same networks give click probabilities.

    Weights:
        - `friends` and `related_items` [B, K]: those of the dynamic networks.
        - `friends_static` and `related_items_static` [B, K]: these do not depend on the pair.
        - `own_attention` [B]: what `friends` leaves for the user.
        - `arms` [B, 4]: pi.

    Departures:
        - Lists hold only training events that are earlier than the sample, and never its own pair.
          As in the paper, the graph of items is made once, from the whole training part.
        - The policy learns on every step, from the losses of all four arms, which is the expected
          value of the paper's sampled gradient. Adam and an L2 penalty replace SGD and L1.
        - A GAT's linear map has a bias, and users have a bias as items do. There are no edge
          features and no dropout.
        - The paper links items that have over 30 users, and over 5 in common. Our lower defaults
          leave a small log with a graph.
    """

    batch_size = 512

    class Options(GraphOptions, RatingModel.Options):
        embedding_dim: int = opt.embedding_dim(16)
        id_penalty: float = RatingModel.Options.option("id_penalty", 0.015)

    def __init__(self, schema: Schema, **options: Any) -> None:
        super().__init__(schema, **options)
        self.tables = self.new_profiles(self.options.embedding_dim, _SPREAD)
        self.graphs = DualGraphs(schema, self.options)

    def names(self, inputs: Tensors) -> Tensors:
        return self.graphs.names(inputs, inputs["item"])

    def encode(self, inputs: Tensors) -> Encoded:
        arms = self.graphs(inputs, inputs["item"][:, None], self.tables)
        return arms, {name: weights[:, 0] for name, weights in arms.attention.items()}

    def head(self, encoded: Arms, inputs: Tensors) -> tf.Tensor:
        return super().head(encoded.fused, inputs)

    def training_losses(
        self, encoded: Arms, logits: tf.Tensor, inputs: Tensors, targets: tf.Tensor
    ) -> tf.Tensor:
        shifts = tf.unstack(tf.cast(encoded.shifts, tf.float32), axis=-1)
        of_arms = tf.stack([self.sample_losses(logits + x, targets) for x in shifts], axis=-1)
        return self.sample_losses(logits, targets) + encoded.policy_loss(of_arms[:, None])


@register("danser")
class DANSERRanking(_WithGraphs, HistoryModel):
    """DANSER's graph networks, beside the final network of the ranking models.

    Wu et al., "Dual Graph Attention Networks for Deep Latent Representation of Multifaceted Social
    Effects in Recommender Systems" (WWW 2019). The page of `danser` has the formulas of y and pi:

        logit = sum of pi_a * y_a + MLP([mean of the clicks, e, other features])

    When to use:
        For clicks where people follow each other, given as `--friends`.

    Weights:
        - `friends`, `related_items`, `friends_static` and `related_items_static` [B, N, K].
        - `own_attention` [B, N] and `arms` [B, N, 4].

    Departures:
        - Those of `danser`. The user's own items are the request's clicks, and all other lists are
          from the training part.
        - The second term is ours. It gives features a way in, which the paper has none of.
    """

    class Options(GraphOptions, HistoryModel.Options):
        pass

    def __init__(self, schema: Schema, **options: Any) -> None:
        super().__init__(schema, **options)
        options, features = self.options, schema.of("user", "item")
        penalty = options.regularization * _SPREAD
        self.tables = Embeddings(
            schema, features, options.graph_dim, options.id_dropout, penalty, _SPREAD
        )
        self.graphs = DualGraphs(schema, options)

    def names(self, inputs: Tensors) -> Tensors:
        return self.graphs.names(inputs, inputs["candidates"][:, 0])

    def summarize(self, request: Request) -> tuple[Arms, tf.Tensor]:
        inputs, mask = request.inputs, request.clicks.mask
        # A row below zero is unknown, and would lose to the padding when a list is filled up.
        history = tf.where(inputs["history"] < PADDING, UNKNOWN, inputs["history"])
        clicked = tf.where(mask & (ages(mask) <= self.options.list_length), history, PADDING)
        return self.graphs(inputs, inputs["candidates"], self.tables, clicked), self.offset(request)

    def score(self, context: Context, candidates: Candidates) -> Scores:
        arms, offset = context.summary
        logits = arms.fused + self.logits(context, candidates, context.clicks.mean())

        def policy_loss(labels: tf.Tensor) -> tf.Tensor:
            of_arms = offset[..., None] + tf.cast(logits[..., None] + arms.shifts, tf.float32)
            signs = 1 - 2 * tf.cast(labels, tf.float32)[..., None]
            return arms.policy_loss(tf.nn.softplus(signs * of_arms))

        return Scores(logits, arms.attention, further_loss=policy_loss)
