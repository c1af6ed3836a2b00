"""SpanValidator: stops a run whose data is broken, or does not follow the served model's."""

import pandas as pd
from tfx import v1 as tfx
from tfx.types.standard_artifacts import Examples, Model

from tfattnrec.config import AUTO, Config
from tfattnrec.data.drift import check_drift
from tfattnrec.data.witnesses import share_events
from tfattnrec.errors import InputError
from tfattnrec.pipeline.served import export_in
from tfattnrec.pipeline.summary import summary_of
from tfattnrec.provenance import DataSummary, Provenance

_AFRESH = "If that is meant, set pipeline.afresh, which disregards the served model."


@tfx.dsl.components.component
def SpanValidator(
    examples: tfx.dsl.components.InputArtifact[Examples],
    served: tfx.dsl.components.InputArtifact[Model],
    config: tfx.dsl.components.Parameter[str],
) -> None:
    settings = Config.model_validate_json(config)
    validate(summary_of(examples), Provenance.read(export_in(served)), settings)


def validate(data: DataSummary, served: Provenance | None, config: Config) -> None:
    if served:
        _check_roles(data, served.data, config)
        _check_features(data, served.data, config)
        _check_comparable(data, served)
    check_drift(data.spans, served.data.spans if served else (), data.columns, config.pipeline)


def _check_roles(data: DataSummary, before: DataSummary, config: Config) -> None:
    """A column that goes by its default name would else vanish without a word."""
    for role in ("user", "time", "label"):
        now, then = (getattr(each.columns, role) for each in (data, before))
        renamed = role == "user" and config.session == AUTO and now and then and now != then
        if then and getattr(config, role) == AUTO and (not now or renamed):
            column = getattr(then, "column", then)
            raise InputError(
                f"The served model has the {role} column {column!r}, and this run has none such. "
                f"Mend the data, or name the column with --{role}. {_AFRESH}"
            )


def _check_features(data: DataSummary, before: DataSummary, config: Config) -> None:
    features = {feature.key: feature for feature in data.features}
    # Features that the config lists are gone only if the user took them out.
    unlisted = {
        "item": config.items and not config.item_features,
        "user": config.users and not config.user_features,
    }
    ids = (before.columns.user, before.columns.item)
    for then in (feature for feature in before.features if feature.column not in ids):
        now = features.get(then.key)
        if now is None and unlisted.get(then.scope):
            raise InputError(
                f"The served model has the feature {then.column!r}, which the table of "
                f"{then.scope}s now lacks. Mend it, or list the features with "
                f"--{then.scope}-feature."
            )
        if now and (now.kind, now.size) != (then.kind, then.size):
            was, reads = (
                f"a vector of {f.size}" if f.kind == "vector" else f.kind for f in (then, now)
            )
            raise InputError(
                f"Feature {then.column!r} is {was} in the served model, but now reads as {reads}. "
                f"Mend the data, or state its type as {then.column}:{then.kind}. {_AFRESH}"
            )


def _check_comparable(data: DataSummary, served: Provenance) -> None:
    clocks = data.columns.has_clock and served.data.columns.has_clock
    if clocks and data.newest_time < served.data.late_time:
        ours, theirs = (
            f"{pd.Timestamp(time, unit='us'):%Y-%m-%d %H:%M}"
            for time in (data.newest_time, served.data.newest_time)
        )
        raise InputError(
            f"This data ends at {ours}, and that of the served model at {theirs}, so a new model "
            f"would be a step back. {_AFRESH}"
        )
    if share_events(served.trained_on, data.witnesses.test):
        raise InputError(
            "The served model was trained on events of this run's test part, so the two models "
            f"cannot be compared fairly. Hold out only newer events. {_AFRESH}"
        )
