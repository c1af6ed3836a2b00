from tfattnrec.backend import tf
from tfattnrec.models.ranking.field_model import FactorizationModel
from tfattnrec.models.registry import register
from tfattnrec.tasks import Scores
from tfattnrec.tasks.embeddings import Fields


@register("fm")
class FM(FactorizationModel):
    """Factorization machine: a weight for each field, and a dot product for each pair.

    Rendle, "Factorization Machines" (ICDM 2010). With a weight w and a vector v for each field:

        logit = sum of w_i + sum over i < j of v_i . v_j

    When to use:
        As the first model on a table of features. It is the cheapest here to train and to serve.
    """

    def score(self, context: Fields, candidates: Fields) -> Scores:
        linear, vectors = self.factors(context, candidates)
        twice_pairs = tf.square(tf.reduce_sum(vectors, 2)) - tf.reduce_sum(tf.square(vectors), 2)

        def details() -> Fields:
            pairs = tf.reduce_sum(tf.multiply(*self.in_pairs(vectors, axis=2)), axis=-1)
            return self.terms(candidates, linear, pairs)

        return Scores(tf.reduce_sum(linear, 2) + tf.reduce_sum(twice_pairs, 2) / 2, {}, details)
