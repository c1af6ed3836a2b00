from typing import Any, Literal

from tfattnrec.backend import keras
from tfattnrec.layers import Bidirectional, Convolution
from tfattnrec.models import options as opt
from tfattnrec.models.registry import register
from tfattnrec.schema import Schema
from tfattnrec.tasks.rules import Tensors
from tfattnrec.tasks.text import ClassificationModel, Encoded


@register("ac-bilstm")
class ACBiLSTM(ClassificationModel):
    """A convolution, a Bi-LSTM and attention, which learn from other domains and then from yours.

    After the AC-BiLSTM for sentiment across domains (2019), of which we had a description and no
    equations.

        text = additive pooling of a Bi-LSTM over relu(convolution(the words' vectors))
        loss in fine-tuning = cross-entropy + transfer_penalty * |weights - their start|^2

    When to use:
        If your own domain has few labelled texts, and another has many. With one domain it is a
        plain classifier.

    Weights:
        - `words` [B, W]. A word stands for its window, and for what the Bi-LSTM has read.

    Departures:
        - We chose all sizes and the form of the penalty, which spares the output layer.
    """

    class Options(ClassificationModel.Options):
        filters: int = opt.filters(32)
        window: int = opt.window(3)
        state_dim: int = opt.state_dim(32)
        attention: Literal["additive", "none"] = opt.attention("additive")
        attention_units: opt.Units = opt.attention_units(32)

    def __init__(self, schema: Schema, **options: Any) -> None:
        super().__init__(schema, **options)
        options = self.options
        self.convolution = Convolution(options.filters, options.window, "relu")
        self.lstm = Bidirectional(*(keras.layers.LSTMCell(options.state_dim) for _ in range(2)))
        self.pool = opt.new_pooling(options)

    @property
    def post_width(self) -> int:
        return 2 * self.options.state_dim

    def encode(self, inputs: Tensors) -> Encoded:
        states = self.lstm(self.convolution(self.embedded(inputs["words"])))
        texts, weights = self.pool(states, return_weights=True)
        return texts, {"words": weights}
