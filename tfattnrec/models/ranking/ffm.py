from tfattnrec.backend import tf
from tfattnrec.models import options as opt
from tfattnrec.models.ranking.field_model import FactorizationModel
from tfattnrec.models.registry import register
from tfattnrec.tasks import Scores
from tfattnrec.tasks.embeddings import Fields


@register("ffm")
class FFM(FactorizationModel):
    """Field-aware factorization machine: a field has one vector for each of its partners.

    Juan et al., "Field-aware Factorization Machines for CTR Prediction" (RecSys 2016).

        logit = sum of w_i + sum over i < j of v_ij . v_ji

    When to use:
        On a table with few fields, when one vector cannot serve all of a field's partners. Its
        tables are F - 1 times as wide as `embedding_dim`.

    Departures:
        - It keeps FM's linear term.
    """

    class Options(FactorizationModel.Options):
        embedding_dim: int = opt.embedding_dim(4)

    @property
    def embedding_width(self) -> int:
        return (len(self.field_names) - 1) * self.options.embedding_dim + 1

    def score(self, context: Fields, candidates: Fields) -> Scores:
        linear, vectors = self.factors(context, candidates)
        fields, width = len(self.field_names), self.options.embedding_dim
        shape = tf.concat([tf.shape(linear)[:2], [fields * (fields - 1), width]], axis=0)
        vectors = tf.reshape(vectors, shape)
        # A field has no vector for itself, so those for later partners move up by one.
        for_later = tf.gather(
            vectors, [i * (fields - 1) + j - 1 for i, j in self.field_pairs], axis=2
        )
        for_earlier = tf.gather(
            vectors, [j * (fields - 1) + i for i, j in self.field_pairs], axis=2
        )
        pairs = tf.reduce_sum(for_later * for_earlier, axis=3)
        logits = tf.reduce_sum(linear, 2) + tf.reduce_sum(pairs, 2)
        return Scores(logits, {}, lambda: self.terms(candidates, linear, pairs))
