"""The tasks in which each row has its own target: a rating, a post's tags or a text's class."""

from functools import partial

import pandas as pd

from tfattnrec.config import LEAVE_ONE_OUT, DataConfig
from tfattnrec.data.links import before
from tfattnrec.data.reviews import find_reviews
from tfattnrec.data.samples import Stream
from tfattnrec.errors import InputError
from tfattnrec.schema import TARGET, Columns, Schema
from tfattnrec.tasks.task import Description, Task, refuse_unused
from tfattnrec.tasks.text import evaluation
from tfattnrec.tasks.text.baselines import baselines
from tfattnrec.tasks.text.classification import ClassificationModel
from tfattnrec.tasks.text.interfaces import request_encoder
from tfattnrec.tasks.text.live import described, typical_call
from tfattnrec.tasks.text.model import Encoded, TextModel
from tfattnrec.tasks.text.posts import PostModel, TaggingModel
from tfattnrec.tasks.text.ratings import RatingModel
from tfattnrec.tasks.text.reviews import Document, ReviewModel
from tfattnrec.tasks.text.samples import PostSamples, RatingSamples, raw_samples
from tfattnrec.tasks.text.signatures import signatures
from tfattnrec.tasks.text.study import study

_FOR_CLICKS = (
    "features",
    "item_features",
    "user_features",
    "candidate_features",
    "history_features",
    "slot",
    "history_column",
    "keep_negatives",
    "test_negatives",
)


def _check(model: type[TextModel], columns: Columns, config: DataConfig) -> None:
    unused = [*_FOR_CLICKS, *(["text_encoder"] if model.target.is_of_posts else [])]
    unused += [] if model.target.kind == "categorical" else ["target_domain"]
    refuse_unused(config, unused, f"A {model.task_name} model")
    if config.split == LEAVE_ONE_OUT:
        raise InputError(
            f"{LEAVE_ONE_OUT} picks clicks. Split by time or, with --time none, at random."
        )
    if config.window and columns.target_domain:
        raise InputError("A `window` holds out whole spans, so it excludes `target_domain`.")
    if columns.user is None and not model.target.is_of_posts:
        raise InputError("Ratings need a column 'user_id'. Name it with --user.")


def _with_ratings(schema: Schema, training: Stream, config: DataConfig) -> Schema:
    ends = pd.concat(
        each.loc[each["is_target"], TARGET].agg(["min", "max"]) for each in training(None)
    )
    if schema.friends and schema.calendar:  # A request has no time, and so would see later ones.
        schema = schema.model_copy(update={"friends": before(schema.friends, schema.calendar.end)})
    reviews = find_reviews(schema, training(None), config) if schema.text else None
    return schema.model_copy(
        update={"scale": (float(ends.min()), float(ends.max())), "reviews": reviews}
    )


def _task(model: type[TextModel]) -> Task:
    of_posts = model.target.is_of_posts
    return Task(
        name=model.task_name,
        samples=PostSamples if of_posts else RatingSamples,
        learns_from_labels=True,
        excludes_seen=False,
        check=partial(_check, model),
        predict=evaluation.predict,
        baselines=partial(baselines, model),
        measure=evaluation.measure,
        headline=lambda schema: model.headline(schema.protocol),
        resampled=evaluation.resampled,
        slices=evaluation.slices,
        study=study,
        details=lambda predictions, schema: {},
        beside_log_rows=evaluation.beside_log_rows,
        request_encoder=request_encoder,
        signatures=signatures,
        description=lambda trained: Description({"text": described(trained)}, {}),
        typical_call=typical_call,
        raw_samples=raw_samples,
        default_k=model.default_k,
        target=model.target,
        with_training_part=None if of_posts else _with_ratings,
    )


RATING, TAGGING, CLASSIFICATION = map(_task, (RatingModel, TaggingModel, ClassificationModel))

__all__ = [
    "CLASSIFICATION",
    "RATING",
    "TAGGING",
    "ClassificationModel",
    "Document",
    "Encoded",
    "PostModel",
    "RatingModel",
    "ReviewModel",
    "TaggingModel",
    "TextModel",
]
