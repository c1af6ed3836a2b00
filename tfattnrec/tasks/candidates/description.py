"""What the manifest says of a model of candidates."""

from typing import Any

from tfattnrec import protocol
from tfattnrec.schema import LISTED, Schema
from tfattnrec.tasks.candidates.model import CandidateModel
from tfattnrec.tasks.candidates.raw_inputs import features_by_input
from tfattnrec.tasks.task import Description


def description(model: CandidateModel) -> Description:
    schema, why_not = model.schema, model.why_no_probabilities
    own = {
        "history_length": schema.history_length,
        "sampled_negatives": schema.negatives,
        "keep_negatives": schema.keep_negatives,
        "exclude_seen": schema.protocol.exclude_seen,
        "scores": {"are_click_probabilities": why_not is None, "why_not": why_not},
        "columns": _columns(schema),
    }
    return Description(own, _sources(schema))


def _columns(schema: Schema) -> dict[str, Any]:
    columns, label = schema.columns, schema.columns.label
    derived = label and label.operator and f"{label.column}{label.operator}{label.value}"
    return {
        "user": columns.user,
        "item": columns.item,
        "member": columns.member,
        "time": columns.time,
        "time_unit_seconds": columns.clock.unit and columns.clock.unit / 1e6,
        "date_numbers": columns.clock.dates,
        "label": label and label.column,
        "label_rule": derived,
        "weight": columns.weight,
        "history": columns.history
        and schema.feature(LISTED).model_dump(include={"column", "marks", "padding"}),
    }


def _sources(schema: Schema) -> dict[str, dict[str, Any]]:
    columns = _columns(schema)
    roles = dict.fromkeys(["item", *protocol.COUNTS], "item")
    roles |= {"user": "user", "time": "time", "history_times": "time", "history_labels": "label"}
    roles[protocol.MEMBERS] = "member"
    features = {
        name: {"column": feature.column, "scope": feature.scope, "kind": feature.kind}
        for name, feature in features_by_input(schema).items()
    }
    return features | {name: {"column": columns[role]} for name, role in roles.items()}
