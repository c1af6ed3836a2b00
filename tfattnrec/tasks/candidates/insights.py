"""Which of a model's named weights and details an explanation carries, and under what names."""

from tfattnrec.backend import tf
from tfattnrec.protocol import ABOVE, NAMES, is_per_step
from tfattnrec.tasks.candidates.model import CandidateModel
from tfattnrec.tasks.rules import Tensors

_OF_EVENTS = ("item", "title", "titles", "label", "time", "attention", "effect")
_TAKEN = {*_OF_EVENTS, *(f"history_{key}" for key in _OF_EVENTS)}
_TAKEN |= {"score", "events", "sessions", "fields", "pairs", "above"}


def insights(model: CandidateModel, inputs: Tensors) -> Tensors:
    """The `score` [B, N], the `history` weights as `attention`, and all else that fits.

    Call it in a graph. Only there are fixed axes told from free ones, and the rest not computed.
    """
    scores, named = model(inputs, training=False, return_attention=True, with_details=True)
    fitting = {name: each for name, each in named.items() if _fits(name, each.shape)}
    if "history" in fitting:
        fitting["attention"] = fitting.pop("history")
    names = {kind + NAMES: each[:, None] for kind, each in model.names(inputs).items()}
    return {"score": scores, **fitting, **names}


def list_of(name: str) -> str | None:
    """The list of the request that an insight's last axis runs over, if any."""
    if is_per_step(name) or name in ("attention", "effect"):
        return "history"
    return ABOVE if name == ABOVE else None


def own_axes(name: str, shape: tf.TensorShape) -> tf.TensorShape:
    """Those beside B, N and the list."""
    return shape[2:-1] if list_of(name) else shape[2:]


def _fits(name: str, shape: tf.TensorShape) -> bool:
    """With a free axis of its own, the rows of a batch could not be told apart."""
    axes, most = own_axes(name, shape), 0 if name in ("history", ABOVE) else 1
    return name not in _TAKEN and axes.is_fully_defined() and axes.rank <= most
