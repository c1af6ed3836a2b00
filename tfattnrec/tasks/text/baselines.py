"""Predictions that need no neural network. A model is worth serving only if it beats them."""

import itertools
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from tfattnrec.data.words import word_lists
from tfattnrec.schema import FIRST_ID, TARGET, TEXT
from tfattnrec.tasks.text.evaluation import tabulated
from tfattnrec.tasks.text.model import TextModel
from tfattnrec.tasks.text.samples import TextSamples
from tfattnrec.values import SEPARATOR

PSEUDO_RATINGS = (1, 2, 4, 8, 16, 32)
"""How far a bias is shrunk. A tenth of the training part picks one."""
MAX_POSTS, MAX_LABELS = 50_000, 1000
"""TF-IDF learns from at most this many posts, and only the most frequent labels."""
INVERSE_PENALTY = 10.0

Predictor = Callable[[pd.DataFrame], np.ndarray]
_FITTED: weakref.WeakKeyDictionary[TextSamples, Predictor] = weakref.WeakKeyDictionary()


def baselines(
    kind: type[TextModel], predictions: pd.DataFrame, training: TextSamples, test: TextSamples
) -> dict[str, pd.DataFrame]:
    """For ratings, their `mean` and `biases`. For posts, `frequency` and `tf_idf`."""
    trivial, plain, fit = (
        ("frequency", "tf_idf", _tf_idf) if kind.target.is_of_posts else ("mean", "biases", _biases)
    )
    if training not in _FITTED:  # A comparison asks again for each of its runs.
        _FITTED[training] = fit(training)
    constant, predictor = kind.trivial(training.schema), _FITTED[training]
    return {
        trivial: tabulated(kind, test, lambda _, rows: constant.repeat(rows.stop - rows.start, 0)),
        plain: tabulated(kind, test, lambda _, rows: predictor(test.frame[rows])),
    }


def _biases(training: TextSamples) -> Predictor:
    """The mean, a user's bias and an item's, by ridge regression."""
    from sklearn.linear_model import Ridge

    schema, rows = training.schema, training.frame.sort_values(["user", "item", TARGET])
    sizes = {f"{side}_row": FIRST_ID + len(schema.catalogue(side).ids) for side in ("user", "item")}

    def one_hot(rows: pd.DataFrame) -> sparse.csr_matrix:
        parts = (sparse.eye(size, format="csr")[rows[name]] for name, size in sizes.items())
        return sparse.hstack(list(parts), format="csr")

    inputs, ratings = one_hot(rows), rows[TARGET].to_numpy(float)
    aside = np.random.default_rng(0).permutation(len(rows)) % 10 == 0

    def error(pseudo: float) -> float:
        ridge = Ridge(pseudo).fit(inputs[~aside], ratings[~aside])
        return np.mean((ridge.predict(inputs[aside]) - ratings[aside]) ** 2)

    ridge = Ridge(min(PSEUDO_RATINGS, key=error)).fit(inputs, ratings)
    return lambda rows: ridge.predict(one_hot(rows)).clip(ratings.min(), ratings.max())[:, None]


def _tf_idf(training: TextSamples) -> Predictor:
    """A logistic regression for each label. It reads whole texts, of all domains."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression

    schema, posts = training.schema, training.frame.sort_values(TEXT)
    posts = posts.iloc[:: 1 + (len(posts) - 1) // MAX_POSTS]
    table, hashtags = schema.tables[TARGET], schema.feature(TEXT).hashtags
    are_tags = schema.feature(TARGET).kind == "multi"

    def terms(rows: pd.DataFrame) -> Iterator[list[Any]]:
        """Pairs of words tell moods apart, but only blur topics. No text is without a term."""
        for words in word_lists(rows[TEXT].to_numpy(), hashtags=hashtags):
            yield ["", *words, *(() if are_tags else map(" ".join, itertools.pairwise(words)))]

    vectorizer = TfidfVectorizer(analyzer=list, min_df=min(2, len(posts)), sublinear_tf=True)
    inputs = vectorizer.fit_transform(terms(posts))
    given = [set(cell.split(SEPARATOR)) if are_tags else {cell} for cell in posts[TARGET]]
    fitted = {}
    for column in np.argsort(np.negative(table.counts), kind="stable")[:MAX_LABELS]:
        has = np.array([table.values[column] in labels for labels in given])  # type: ignore[index]
        if 0 < has.sum() < len(has):
            regression = LogisticRegression(C=INVERSE_PENALTY, solver="liblinear", random_state=0)
            fitted[column] = regression.fit(inputs, has)
        elif has.all():
            fitted[column] = None

    def predict(rows: pd.DataFrame) -> np.ndarray:
        chances, known = np.zeros((len(rows), len(table.counts))), vectorizer.transform(terms(rows))
        for column, regression in fitted.items():
            chances[:, column] = regression.predict_proba(known)[:, 1] if regression else 1
        return chances / chances.sum(axis=1, keepdims=True)

    return predict
