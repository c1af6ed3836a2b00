"""What the tagging models that read a post with an LSTM share."""

from typing import Any, Literal

from tfattnrec.backend import keras
from tfattnrec.layers import Recurrent, Steps
from tfattnrec.models import options as opt
from tfattnrec.schema import Schema
from tfattnrec.tasks.rules import Tensors
from tfattnrec.tasks.text import TaggingModel


class RecurrentModel(TaggingModel):
    class Options(TaggingModel.Options):
        embedding_dim: int = opt.embedding_dim(64)
        state_dim: int = opt.state_dim(64)
        attention: Literal["additive", "none"] = opt.attention("additive")
        attention_units: opt.Units = opt.attention_units(32)

    def __init__(self, schema: Schema, **options: Any) -> None:
        super().__init__(schema, **options)
        self.lstm = Recurrent(keras.layers.LSTMCell(self.options.state_dim), rescale=True)

    @property
    def post_width(self) -> int:
        return self.options.state_dim

    def states(self, inputs: Tensors) -> Steps:
        return self.lstm(self.embedded(inputs["words"]))
