import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np
from pydantic import Field
from scipy import sparse

from tfattnrec.backend import precision, tf
from tfattnrec.layers import Steps, TopicMixture
from tfattnrec.models import options as opt
from tfattnrec.models.registry import register
from tfattnrec.models.tagging.recurrent_model import RecurrentModel
from tfattnrec.schema import FIRST_ID, PADDING, TEXT, Schema
from tfattnrec.tasks.rules import Tensors
from tfattnrec.tasks.text import Encoded

MAX_POSTS = 50_000
COMMON = 0.2
"""A word that is in a larger share of the posts tells no topic."""


@register("topical-lstm")
class TopicalLSTM(RecurrentModel):
    """An LSTM whose attention asks with the post's topics, which LDA finds in the training texts.

    From Li et al., "Hashtag Recommendation with Topical Attention-Based LSTM" (COLING 2016). With
    the states h and the post's mixture of topics theta:

        a = softmax(v . tanh(W theta + U h + b))
        post = the sum of a * h

    The first `fit` fits scikit-learn's LDA to up to 50,000 of its posts. The topics then stay as
    they are, and the export infers theta itself.

    When to use:
        For longer posts, whose topics say which words to heed.

    Weights:
        - `words` [B, W]: a.

    Departures:
        - We checked it against another implementation, not the paper. That has 100 topics and 300
          units. The defaults are smaller, for thousands of posts.
        - LDA ignores the words that are in over a fifth of the posts, so it needs no stop words.
    """

    class Options(RecurrentModel.Options):
        topics: int = Field(
            20, ge=0, le=1000, description="Of the LDA. With 0 the query is learned."
        )

    def __init__(self, schema: Schema, **options: Any) -> None:
        super().__init__(schema, **options)
        options, self.topics = self.options, None
        if options.topics and options.attention != "none":
            with precision("float32"):
                self.topics = self.new_table(TEXT, options.topics)
            self.topics.trainable = False
            self.mixture = TopicMixture()
        self.attend = opt.new_attention(options) if self.topics else opt.new_pooling(options)

    def theta(self, words: tf.Tensor) -> tf.Tensor:
        """[B, topics]"""
        assert self.topics is not None
        rows = Steps.pack(words, tf.not_equal(words, PADDING))
        return self.mixture(rows.with_values(self.topics.of_ids(TEXT, rows.values)))

    def encode(self, inputs: Tensors) -> Encoded:
        query = [self.theta(inputs["words"])] if self.topics else []
        posts, weights = self.attend(*query, self.states(inputs), return_weights=True)
        return posts, {"words": weights}

    def fit(self, x: Any = None, *args: Any, **kwargs: Any) -> Any:
        self.build()
        if self.topics and not self.topics.get_weights()[0].any():
            inputs = (batch[0] for batch in x) if isinstance(x, tf.data.Dataset) else [x]
            self.fit_topics(post for each in inputs for post in np.asarray(each["words"]))
        return super().fit(x, *args, **kwargs)

    def fit_topics(self, posts: Iterable[np.ndarray]) -> Any:
        """From each post's rows of the vocabulary. It returns the fitted LDA."""
        from sklearn.decomposition import LatentDirichletAllocation

        assert self.topics is not None
        words = np.stack(list(itertools.islice(posts, MAX_POSTS)))
        at, shape = np.nonzero(words >= FIRST_ID), (len(words), self.schema.tables[TEXT].rows)
        counts = sparse.csr_matrix((np.ones(len(at[0])), (at[0], words[at])), shape)
        shares = counts.getnnz(axis=0) / len(words)
        telling = (shares > 0) & (shares <= COMMON)
        lda = LatentDirichletAllocation(self.options.topics).fit(
            counts @ sparse.diags(telling * 1.0)
        )
        of_words = lda.exp_dirichlet_component_.T
        self.topics.set_weights([of_words / of_words.sum(axis=1, keepdims=True) * telling[:, None]])
        return lda
