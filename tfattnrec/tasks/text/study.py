"""A close look at a few test samples: what explains them, and whether that can be believed."""

import numpy as np

from tfattnrec.backend import tf
from tfattnrec.schema import PADDING, TARGET, TEXT
from tfattnrec.serving.text_explanations import text_explanation
from tfattnrec.tasks.faithfulness import faithfulness
from tfattnrec.tasks.sources import SOURCES, faithfulness_of
from tfattnrec.tasks.task import Study
from tfattnrec.tasks.text.live import LiveText
from tfattnrec.tasks.text.model import TextModel
from tfattnrec.tasks.text.samples import TextSamples
from tfattnrec.tasks.text.signatures import without

EXAMPLES, SAMPLES = 3, 50


def study(model: TextModel, samples: TextSamples) -> Study:
    """Faithfulness is of the finest level of text that the model weighs."""
    order = ["group", TEXT if model.schema.text else "item"]
    live, frame = LiveText(model), samples.frame.sort_values(order, kind="stable")
    drawn = frame.sample(min(SAMPLES, len(frame)), random_state=0)
    names = [name for name in ("user", "item", TEXT) if name in live.graphs.interface.specs]
    rows = drawn[names].to_dict("records")
    inputs, _ = live.graphs.read(live.requests.of_rows(rows))
    outputs, attention = live.graphs.run(inputs)
    read = inputs.get("words", inputs.get(SOURCES, inputs["item"]))
    lengths = np.count_nonzero(np.reshape(read != PADDING, (len(rows), -1)), axis=1)

    explained = []
    for place in np.argsort(lengths == 0, kind="stable")[:EXAMPLES]:
        request = live.requests.explain(**rows[place])
        found = text_explanation(request, live("explain", request))
        found.pop("user", None)
        explained.append(found | {"truth": drawn[TARGET].tolist()[place]})
    if (kind := model.source_kind) in attention:
        weights = attention[kind].numpy()
        trust = faithfulness_of(lambda some: live.graphs.run(some)[0][:, 0], inputs, weights)
        return Study(trust, {"texts": explained, "units": kind})
    if not (level := next((name for name in ("words", "reviews") if name in attention), None)):
        return Study(None, {"texts": explained})
    columns, shape = np.argmax(outputs, axis=1), attention[level].shape[1:]

    def score(chosen: np.ndarray, deleted: np.ndarray) -> np.ndarray:
        others, _ = live.graphs.run(without(inputs, chosen, tf.reshape(deleted, [-1, *shape])))
        return others.numpy()[np.arange(len(chosen)), columns[chosen]]

    weights = attention[level].numpy().reshape(len(rows), -1)
    return Study(faithfulness(score, weights, lengths), {"texts": explained, "units": level})
