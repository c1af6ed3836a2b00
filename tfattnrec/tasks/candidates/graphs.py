"""A model as graphs that all signatures share, since tracing takes most of an export's time."""

from collections.abc import Callable
from functools import partial
from typing import Any

from tfattnrec.backend import tf
from tfattnrec.data.encoding import Encoder
from tfattnrec.tasks.candidates.insights import insights
from tfattnrec.tasks.candidates.model import CandidateModel
from tfattnrec.tasks.candidates.reading import Reader
from tfattnrec.tasks.embeddings import new_items, with_new_items
from tfattnrec.tasks.rules import Tensors
from tfattnrec.tasks.sources import SOURCES


class Graphs:
    """The steps from a raw request to scores.

    Attributes:
        read: Takes a raw request. The others take the inputs that it gives, within its block.
        run: One pass of the model, which gives its `insights`. What a signature does not use of
            them is not computed.
        score: Scores [B, N] for any number of candidates.
        search: Over the whole shelf. `frozen` says that the weights will not change.
    """

    def __init__(self, model: CandidateModel, encoder: Encoder, frozen: bool = True) -> None:
        self.model, self.read = model, Reader(model, encoder)
        examples = model.example_inputs()
        self.run = Shared(partial(insights, model), examples)
        self.score = Shared(self._score, examples | {"candidate_count": tf.constant([1])})
        self.search = model.search(self.score, frozen)

    def _score(self, inputs: Tensors) -> tf.Tensor:
        return self.model.score_in_slices(inputs, lambda part: self.run(part)["score"])


class Shared:
    """A function, traced once for inputs of any size with the examples' names and types."""

    def __init__(self, function: Callable[[Tensors], Any], examples: Tensors) -> None:
        def knowing(inputs: Tensors, new: Tensors) -> Any:
            with with_new_items(new):
                return function(inputs)

        self._function = tf.function(knowing, autograph=False)
        self._specs = {
            name: tf.TensorSpec([None] * example.shape.rank, example.dtype)
            for name, example in examples.items()
        }
        if SOURCES in examples:
            self._specs[SOURCES] = tf.TensorSpec([None, examples[SOURCES].shape[1]], tf.int32)

    def __call__(self, inputs: Tensors) -> Any:
        return self._traced()({name: inputs[name] for name in self._specs}, new_items())

    def outputs(self) -> Tensors:
        """For their names, types and shapes."""
        return self._traced().structured_outputs

    def _traced(self) -> Any:
        new = {key: tf.TensorSpec([None, *x.shape[1:]], x.dtype) for key, x in new_items().items()}
        return self._function.get_concrete_function(self._specs, new)
