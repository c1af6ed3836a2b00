"""Options that several models have, each under one name and with one meaning."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal

from pydantic import Field

from tfattnrec import layers
from tfattnrec.config import COMMA_SEPARATED
from tfattnrec.errors import InputError, suggest
from tfattnrec.schema import Feature
from tfattnrec.tasks import Recommender

Activation = Literal["dice", "prelu", "relu", "sigmoid"]
Scorer = Literal["mlp", "additive", "dot", "scaled-dot", "bilinear", "none"]

Units = Annotated[tuple[Annotated[int, Field(gt=0, le=16_384)], ...], COMMA_SEPARATED]


def activation(default: Activation) -> Any:
    return Field(default, description="The activation of hidden layers.")


def attention(default: str) -> Any:
    return Field(default, description="How attention scores. `none` gives uniform weights.")


def attention_units(*default: int) -> Any:
    description = "The widths of the `mlp` scorer. An `additive` one takes the first."
    return Field(default, description=description)


def blocks(default: int) -> Any:
    return Field(default, gt=0, le=16, description="How many blocks are stacked.")


def dropout(default: float, where: str = "the final network") -> Any:
    return Field(default, ge=0, lt=1, description=f"Dropout in {where}.")


def embedding_dim(default: int) -> Any:
    return Recommender.Options.option("embedding_dim", default)


def filters(default: int) -> Any:
    return Field(default, gt=0, le=4096, description="The width of a convolution's output.")


def window(default: int) -> Any:
    return Field(default, gt=0, le=32, description="The words that a filter sees at once.")


def latent_dim(default: int) -> Any:
    return Field(default, gt=0, le=4096, description="The width of a user's and an item's vector.")


def state_dim(default: int) -> Any:
    return Field(default, gt=0, le=4096, description="The width of a recurrent cell's state.")


def heads(default: int) -> Any:
    return Field(default, gt=0, le=64, description="The number of attention heads.")


def hidden_units(*default: int) -> Any:
    return Field(default, description="The widths of the final network.")


def named_feature(
    option: str, name: str, among: Iterable[Feature], what: str, if_none: str = "There is none."
) -> Feature:
    """The feature that an option names, in any case. `what` says what those `among` are."""
    known = {feature.column.casefold(): feature for feature in among}
    if name.casefold() not in known:
        hint = suggest(name, known) if known else if_none
        raise InputError(f"`{option}` names no {what} {name!r}. {hint}")
    return known[name.casefold()]


def new_attention(options: Any, activation: str = "tanh", **arguments: Any) -> layers.Attention:
    """The layer that a model's `attention` and `attention_units` ask for.

    `activation` is that of the additive scorer. The `mlp` one has the model's own.
    """
    if options.attention == "none":
        return layers.UniformAttention()
    if options.attention == "mlp":
        arguments = {"normalize": "softmax", **arguments}
        own = getattr(options, "activation", "relu")
        return layers.ActivationUnit(options.attention_units, own, **arguments)
    if options.attention == "additive":
        return layers.AdditiveAttention(additive_units(options), activation, **arguments)
    if options.attention == "product":
        return layers.ProductAttention(additive_units(options), activation, **arguments)
    return {
        "dot": layers.DotAttention,
        "scaled-dot": layers.ScaledDotAttention,
        "bilinear": layers.BilinearAttention,
    }[options.attention](**arguments)


def new_pooling(options: Any, activation: str = "tanh") -> layers.AttentionPooling:
    """Additive attention with no query, or its twin if the model's attention is off."""
    if options.attention == "none":
        return layers.AttentionPooling(layers.UniformAttention(), trainable=False)
    return layers.AttentionPooling(layers.AdditiveAttention(additive_units(options), activation))


def new_bi_gru(units: int) -> layers.Bidirectional:
    return layers.Bidirectional(layers.GRUCell(units), layers.GRUCell(units))


def additive_units(options: Any) -> int:
    return (*options.attention_units, options.embedding_dim)[0]
