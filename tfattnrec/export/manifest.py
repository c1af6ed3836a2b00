"""What an export says about itself: its model, what its scores mean, and how to call it."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from tfattnrec import protocol
from tfattnrec.backend import tf
from tfattnrec.schema import LISTED, Schema
from tfattnrec.serving.frames import Frames
from tfattnrec.tasks import Recommender
from tfattnrec.tasks.candidates.raw_inputs import features_by_input, rank_specs
from tfattnrec.tasks.ranking import RankingModel
from tfattnrec.tasks.task import Signature
from tfattnrec.tasks.text import TextModel
from tfattnrec.tasks.text.live import described

MANIFEST_FILE = "assets.extra/tfattnrec.json"
MANIFEST_VERSION = 1


class Interface(NamedTuple):
    """What a caller sees of a signature."""

    inputs: Mapping[str, tf.TensorSpec]
    defaults: Mapping[str, tf.Tensor]
    outputs: Mapping[str, tf.Tensor | tf.TensorSpec]


# A batching server takes no call without an input, so there is one, whose value is not read.
_OWN = Interface(
    inputs={"row": tf.TensorSpec([None], tf.int32)},
    defaults={"row": [0]},
    outputs={"manifest": tf.TensorSpec([None], tf.string)},
)


def manifest(model: Recommender, interfaces: Mapping[str, Interface]) -> dict[str, Any]:
    interfaces = {**interfaces, protocol.MANIFEST_SIGNATURE: _OWN}
    if isinstance(model, TextModel):
        own, sources = {"text": described(model)}, {}
    else:
        own, sources = _of_candidates(model), _sources(model.schema)
    return {
        "version": MANIFEST_VERSION,
        "model": model.label(),
        "task": model.task_name,
        "options": model.options.model_dump(mode="json"),
        **own,
        "signatures": {name: _signature(each, sources) for name, each in interfaces.items()},
    }


def _of_candidates(model: Recommender) -> dict[str, Any]:
    schema = model.schema
    return {
        "history_length": schema.history_length,
        "sampled_negatives": schema.negatives,
        "keep_negatives": schema.keep_negatives,
        "exclude_seen": schema.protocol.exclude_seen,
        "scores": _scores(model),
        "columns": _columns(schema),
    }


def frames_for(model: Recommender) -> Frames:
    """Reads DataFrames as the client does, which knows the schema only from the manifest."""
    return Frames(manifest(model, {"rank": Interface(rank_specs(model.schema), {}, {})}))


def manifest_signature(describe: Callable[[], str]) -> Signature:
    """Answers with the manifest, since a server shows its clients no files."""
    return Signature(
        lambda request: {"manifest": tf.fill(tf.shape(request["row"]), describe())},
        _OWN.inputs,
        {name: tf.constant(value) for name, value in _OWN.defaults.items()},
        example={},
    )


def _scores(model: Recommender) -> dict[str, Any]:
    why_not = None
    if not isinstance(model, RankingModel):
        why_not = (
            f"A {model.task_name} model learns only to order items. Its scores have no scale, and "
            "compare only within one request."
        )
    elif negatives := model.schema.negatives:
        why_not = (
            f"The log has no non-clicks, so each click was trained against {negatives} sampled "
            "items. Scores lie between 0 and 1, but their level follows from that sampling."
        )
    return {"are_click_probabilities": why_not is None, "why_not": why_not}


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


def _signature(interface: Interface, sources: Mapping[str, dict[str, Any]]) -> dict[str, Any]:
    inputs = {}
    for name, spec in interface.inputs.items():
        inputs[name] = _tensor(spec) | {"required": name not in interface.defaults}
        if name in interface.defaults:
            inputs[name]["default"] = _default(interface.defaults[name])
        inputs[name] |= sources.get(name, {"column": None})
    outputs = {name: _tensor(output) for name, output in interface.outputs.items()}
    return {"inputs": inputs, "outputs": outputs}


def _sources(schema: Schema) -> dict[str, dict[str, Any]]:
    """For each input, where in the log its values are."""
    columns = _columns(schema)
    roles = dict.fromkeys(["item", *protocol.COUNTS], "item")
    roles |= {"user": "user", "time": "time", "history_times": "time", "history_labels": "label"}
    roles[protocol.MEMBERS] = "member"
    features = {
        name: {"column": feature.column, "scope": feature.scope, "kind": feature.kind}
        for name, feature in features_by_input(schema).items()
    }
    return features | {name: {"column": columns[role]} for name, role in roles.items()}


def _tensor(spec: tf.Tensor | tf.TensorSpec) -> dict[str, Any]:
    return {"type": spec.dtype.name, "shape": spec.shape.as_list()}


def _default(tensor: tf.Tensor) -> str | int:
    """The one value that fills it. JSON has no NaN, so that is text."""
    value = np.ravel(tensor)[0]
    if isinstance(value, bytes):
        return value.decode()
    return int(value) if value == value else "NaN"
