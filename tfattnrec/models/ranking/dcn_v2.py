from typing import Any, Literal

from pydantic import Field

from tfattnrec.backend import tf, tfrs
from tfattnrec.layers import MLP
from tfattnrec.models import options as opt
from tfattnrec.models.ranking.field_model import FieldModel
from tfattnrec.models.registry import register
from tfattnrec.schema import Schema
from tfattnrec.tasks import Scores
from tfattnrec.tasks.embeddings import Fields


@register("dcn-v2")
class DCNv2(FieldModel):
    """Deep & Cross Network V2: the strong baseline without attention.

    Wang et al., "DCN V2: Improved Deep & Cross Network and Practical Lessons for Web-scale Learning
    to Rank Systems" (WWW 2021), on the cross layer of TensorFlow Recommenders. With all fields
    concatenated as x_0, each block computes:

        x = x_0 * (W x + b) + x
        logit = MLP(x) if stacked, else w . x + MLP(x_0)

    When to use:
        On any table of features, and as the yardstick for an attention model: it sees the same
        history, as plain means.

    Departures:
        - There is no mixture of low-rank experts.
    """

    class Options(FieldModel.Options):
        blocks: int = opt.blocks(2)
        structure: Literal["parallel", "stacked"] = Field(
            "parallel", description="The deep network stands beside the cross layers, or on them."
        )
        rank: int | None = Field(None, gt=0, description="Factorise W with this inner width.")
        hidden_units: opt.Units = opt.hidden_units(200, 80)
        activation: opt.Activation = opt.activation("relu")
        dropout: float = opt.dropout(0.0)

    def __init__(self, schema: Schema, **options: Any) -> None:
        super().__init__(schema, **options)
        options = self.options
        self.crosses = [tfrs.layers.dcn.Cross(options.rank) for _ in range(options.blocks)]
        self.head = MLP(options.hidden_units, 1, options.activation, options.dropout)
        self.beside = MLP([]) if options.structure == "parallel" else None

    def score(self, context: Fields, candidates: Fields) -> Scores:
        fields = self.stack(context, candidates)
        first = crossed = tf.reshape(fields, [-1, fields.shape[2] * fields.shape[3]])
        for cross in self.crosses:
            crossed = cross(first, crossed)
        logits = self.head(first) + self.beside(crossed) if self.beside else self.head(crossed)
        return Scores(tf.reshape(logits, tf.shape(fields)[:2]), attention={})
