"""The entry points of a text model's export. They take raw text and ids."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tfattnrec.backend import tf
from tfattnrec.data.encoding import Encoder
from tfattnrec.data.records import to_example
from tfattnrec.data.words import words_of
from tfattnrec.layers.steps import with_rank
from tfattnrec.protocol import ABSENT, NAMES, REVIEW_COUNTS, absent
from tfattnrec.schema import PADDING, TARGET
from tfattnrec.tasks import sources
from tfattnrec.tasks.rules import Tensors, absent_input
from tfattnrec.tasks.task import Signature
from tfattnrec.tasks.text.interfaces import interface_of
from tfattnrec.tasks.text.model import TextModel


def signatures(model: TextModel, encoder: Encoder) -> dict[str, Signature]:
    return Graphs(model, encoder).signatures()


class Graphs:
    """The steps from a raw request to an answer, each traced once for all signatures.

    Attributes:
        read: From a request, the model's completed inputs and their texts.
        run: From those inputs, the outputs and the attention weights.
    """

    def __init__(self, model: TextModel, encoder: Encoder | None = None) -> None:
        self.model, self.interface = model, interface_of(model, encoder)
        like = model.completed(model.example_inputs())
        specs = {name: tf.TensorSpec([None, *x.shape[1:]], x.dtype) for name, x in like.items()}
        self.run = _traced(lambda x: model(x, training=False, return_attention=True), specs)
        self.read = _traced(self.interface.read, self.interface.specs)
        is_text = model.schema.feature(TARGET).is_text
        self._target = {TARGET: tf.TensorSpec([None], tf.string if is_text else tf.float32)}

    def signatures(self) -> dict[str, Signature]:
        interface = self.interface
        target = {TARGET: ["" if self._target[TARGET].dtype == tf.string else 0.0]}
        example = to_example({n: np.array(x) for n, x in (interface.example | target).items()})

        def of_examples(function: Callable[[Tensors], Tensors], more: Any) -> Signature:
            def answer(request: Tensors) -> Tensors:
                return function(_parsed(request["examples"], interface.specs | more))

            inputs = {"examples": tf.TensorSpec([None], tf.string)}
            return Signature(answer, inputs, {}, {"examples": [example]})

        return {
            "serving_default": self._signature(self._predict, {}),
            "explain": self._signature(self._explain, interface.choice),
            "examples": of_examples(self._predict, {}),
            "against_trivial": of_examples(self._against_trivial, self._target),
        }

    def figures(self) -> Signature:
        """For requests with their `target`: each one's own figure for every metric."""
        return self._signature(lambda request: self._figures(request)[0], self._target)

    def _signature(self, function: Callable[[Tensors], Tensors], more: Any) -> Signature:
        specs, example = self.interface.specs | more, self.interface.example
        defaults = {name: absent_input(spec) for name, spec in specs.items() if name not in example}
        return Signature(function, specs, defaults, example)

    def _outputs(self, request: Tensors) -> tf.Tensor:
        return self.run(self.read(self.interface.checked(request))[0])[0]

    def _predict(self, request: Tensors) -> Tensors:
        return self.interface.answer(self._outputs(request))

    def _figures(self, request: Tensors) -> list[Tensors]:
        """The model's, and those of a model that reads nothing."""
        schema, outputs = self.model.schema, self._outputs(request)
        targets = self.interface.targets(request[TARGET])
        both = outputs, tf.zeros_like(outputs) + self.model.trivial(schema)
        return [self.model.figures(schema.protocol, targets, each) for each in both]

    def _against_trivial(self, request: Tensors) -> Tensors:
        name = self.model.gated_by(self.model.schema.protocol)
        return {"figures": tf.stack([each[name] for each in self._figures(request)], axis=1)}

    def _explain(self, request: Tensors) -> Tensors:
        request = self.interface.checked(request)
        inputs, texts = self.read(request)
        outputs, attention = self.run(inputs)
        columns, names = self.interface.explained(request, inputs, outputs)
        scores = tf.gather(outputs, columns, batch_dims=1)
        if "words" in inputs:
            attention = {f"{name}_attention": weights for name, weights in attention.items()}
            names |= self._of_words(inputs, texts, scores, columns)
        if kind := self.model.source_kind:
            names |= {name + NAMES: each for name, each in self.model.names(inputs).items()}
            names[f"{kind}_effect"] = self._of_sources(inputs, columns)
        return {"score": scores, **attention, **names}

    def _of_sources(self, inputs: Tensors, columns: tf.Tensor) -> tf.Tensor:
        def effects(row: tf.Tensor) -> tf.Tensor:
            own = {name: values[row][None] for name, values in inputs.items()}
            return sources.effects(lambda variants: self.run(variants)[0][:, columns[row]], own)

        return _by_row(effects, tf.size(columns), inputs[sources.SOURCES].shape[1])

    def _of_words(
        self, inputs: Tensors, texts: tf.Tensor, scores: tf.Tensor, columns: tf.Tensor
    ) -> Tensors:
        """An effect is of a post's word, or of a whole review."""
        text, units = self.interface.text, inputs["words"].shape[1]

        def effects(row: tf.Tensor) -> tf.Tensor:
            words = tf.reshape(inputs["words"][row], [units, -1])
            real = tf.where(tf.reduce_any(words != PADDING, axis=1))
            deleted = tf.one_hot(real[:, 0], units, True, False)
            others, _ = self.run(without(inputs, tf.fill([tf.size(real)], row), deleted))
            return tf.scatter_nd(real, scores[row] - others[:, columns[row]], [units])

        words = words_of(tf.reshape(texts, [-1]), text.words, text.hashtags).written
        return {
            "words": tf.reshape(
                words.to_tensor("", shape=[None, text.words]), tf.shape(inputs["words"])
            ),
            "effect": _by_row(effects, tf.size(scores), units),
        }


def _by_row(function: Callable[[tf.Tensor], tf.Tensor], rows: tf.Tensor, width: int) -> tf.Tensor:
    spec = tf.TensorSpec([width])
    return tf.map_fn(function, tf.range(rows), parallel_iterations=1, fn_output_signature=spec)


def without(inputs: Tensors, rows: tf.Tensor, deleted: tf.Tensor) -> Tensors:
    """Some rows of completed inputs, each less the words or reviews that `deleted` marks."""
    chosen = {name: tf.gather(values, rows) for name, values in inputs.items()}
    words = chosen["words"]
    return chosen | {"words": tf.where(with_rank(deleted, words.shape.rank), PADDING, words)}


def _traced(function: Callable[[Tensors], Any], specs: Any) -> Callable[[Tensors], Any]:
    traced = tf.function(function, [specs], autograph=False)
    return lambda tensors: traced({name: tensors[name] for name in specs})


def _parsed(examples: tf.Tensor, specs: dict[str, tf.TensorSpec]) -> Tensors:
    """A tf.Example has the inputs of `serving_default`, but its lists need no counts."""
    features: dict[str, Any] = {}
    for name, spec in specs.items():
        if name in REVIEW_COUNTS:
            features[name] = tf.io.RaggedFeature(tf.string)
        elif name not in REVIEW_COUNTS.values():
            default = tf.constant(absent(spec.dtype.name), spec.dtype, spec.shape[1:])
            features[name] = tf.io.FixedLenFeature(spec.shape[1:], spec.dtype, default)
    request = tf.io.parse_example(examples, features)
    for name in sorted(REVIEW_COUNTS.keys() & request.keys()):
        lengths = tf.cast(request[name].row_lengths(), tf.int32)
        request[REVIEW_COUNTS[name]] = tf.where(lengths > 0, lengths, ABSENT)
        request[name] = request[name].to_tensor("")
    return request
