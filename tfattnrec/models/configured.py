"""The model that a config names."""

import logging
from collections.abc import Sequence

from tfattnrec.config import Config
from tfattnrec.errors import InputError, suggest
from tfattnrec.models.registry import get_model
from tfattnrec.schema import Schema
from tfattnrec.tasks import Recommender
from tfattnrec.tasks.text import RatingModel

log = logging.getLogger(__name__)


def model_class(config: Config) -> type[Recommender]:
    """The configured model, with its options checked before any data is read."""
    model = get_model(config.model, config.task)
    known = [*model.Options.model_fields, *Config.model_fields]
    for key in config.options:
        if key in Config.model_fields and key not in model.Options.model_fields:
            raise InputError(f"{key!r} is no option of a model. Move it out of `options`.")
        if key not in model.Options.model_fields:
            raise InputError(f"Unknown setting {key!r} for {config.model}. {suggest(key, known)}")
    model.Options.parse(config.options)
    return model


def resolved(config: Config) -> Config:
    """With the task and every option filled in, so that a change of defaults cannot alter it."""
    model = model_class(config)
    options = model.Options.parse(config.options).model_dump(mode="json")
    return config.updated({"task": model.task_name, "options": options})


def for_models(config: Config, models: Sequence[type[Recommender]]) -> Config:
    """Without a `text_encoder` that none of them reads, as encoding takes long."""
    unread = not any(model.reads_encoded_text for model in models)
    if config.text_encoder and unread and issubclass(models[0], RatingModel):
        log.warning("%s reads no vectors of `text_encoder`, so none are made.", models[0].label())
        return config.updated({"text_encoder": None})
    return config


def untrained(config: Config, schema: Schema) -> Recommender:
    model = model_class(config)(schema, **config.options)
    model.build()
    return model
