"""What must also hold for every model that weighs friends, members, days or modalities."""

from typing import Any

import numpy as np
import pytest

from tfattnrec.protocol import NAMES
from tfattnrec.schema import PADDING
from tfattnrec.tasks.sources import SOURCES
from tfattnrec.testing.checks import assert_differ, assert_finite_gradients, assert_same
from tfattnrec.testing.subject import BaseSubject

Batch = dict[str, np.ndarray]


def _completed(subject: BaseSubject) -> tuple[Batch, np.ndarray]:
    inputs, labels = subject.batch(subject.train, 256, shuffle=True)
    return {name: np.array(x) for name, x in subject.model.completed(inputs).items()}, labels


class SourceContract:
    """Mix it into the contract of the model's task, if the model has a `source_kind`."""

    def test_inference_always_chooses_the_same_sources(self, subject: BaseSubject) -> None:
        inputs, _ = _completed(subject)
        chosen = inputs.pop(SOURCES)
        assert chosen.any()
        assert np.array_equal(subject.model.completed(inputs)[SOURCES], chosen)
        assert_same(subject.model(inputs), subject.model(inputs | {SOURCES: chosen}))

    @pytest.mark.parametrize("rows", [slice(None), slice(0, None, 2)], ids=["all", "some"])
    def test_without_sources_all_is_finite(self, subject: BaseSubject, rows: slice) -> None:
        inputs, labels = _completed(subject)
        model = subject.model.with_schema(subject.model.schema)
        with_them = model(inputs)
        inputs[SOURCES][rows] = PADDING
        assert np.isfinite(model(inputs)).all()
        assert_differ(model(inputs), with_them)
        assert_finite_gradients(model, inputs, labels, may_be_zero=True)

    def test_only_a_source_that_is_there_has_a_weight(self, subject: BaseSubject) -> None:
        inputs, _ = _completed(subject)
        inputs[SOURCES][::3, 0] = PADDING
        _, attention = subject.model(inputs, return_attention=True)
        weights = attention.get(subject.model.source_kind, np.zeros(inputs[SOURCES].shape))
        weights = np.moveaxis(weights, -1, 1)
        assert not weights[inputs[SOURCES] == PADDING].any()
        assert ((weights.sum(axis=1) >= 0) & (weights.sum(axis=1) < 1 + 1e-5)).all()
        assert weights.any() == ("attention" in subject.model.Options.model_fields)

    def test_an_effect_is_the_score_less_that_without_the_source(self, served: BaseSubject) -> None:
        model, schema, kind = served.model, served.model.schema, served.model.source_kind
        request: dict[str, Any] = {"user": ["u4"], "item": ["6"]}
        inputs = {name: x for name, x in served.absent_inputs().items() if name != SOURCES}
        inputs["user"][:] = schema.users.rows(request["user"])
        inputs["item" if "item" in inputs else "candidates"][:] = schema.items.rows(request["item"])
        if "history" in inputs:
            request |= {"history": [[""]], "history_length": [0]}
            inputs["history_length"][:] = 0
        chosen = np.array(model.completed(inputs)[SOURCES])
        score, explained = model(inputs)[0, 0], served.answer("explain", **request)
        expected = np.zeros(chosen.shape)
        for place in np.flatnonzero(chosen):
            others = np.where(np.arange(chosen.shape[1]) == place, PADDING, chosen)
            expected[0, place] = score - model(inputs | {SOURCES: others})[0, 0]
        assert np.count_nonzero(expected) > 1
        assert_same(explained["score"], [score], margin=1e-5)
        assert_same(explained[f"{kind}_effect"], expected, margin=1e-5)
        assert (explained[kind + NAMES] != b"")[expected != 0].all()
