"""What a request to a text model holds, and how that becomes the model's inputs."""

from typing import Any

import numpy as np

from tfattnrec.backend import tf
from tfattnrec.data.encoding import Encoder
from tfattnrec.protocol import ABSENT, MAX_LABELS, MAX_TEXTS, REVIEW_COUNTS
from tfattnrec.schema import FIRST_ID, TARGET, TEXT, Schema
from tfattnrec.tasks.naming import ids_at, titles_at
from tfattnrec.tasks.rules import Tensors, can_be_filled, ensured, filled, is_absent
from tfattnrec.tasks.text.corpus import SIDES, read_reviews

_IDS = tf.TensorSpec([None], tf.string)


def request_encoder(schema: Schema) -> Encoder:
    features = [schema.text, schema.feature(TARGET), *schema.of("item")[1:]]
    return Encoder(schema, list(filter(None, features)))


class Interface:
    """Each skeleton has a subclass.

    Attributes:
        specs: The inputs of `serving_default`.
        example: A request with just those that are required.
        choice: The further inputs of `explain`.
    """

    specs: dict[str, tf.TensorSpec]
    example: dict[str, Any]
    choice: dict[str, tf.TensorSpec]

    def __init__(self, model: Any, encoder: Encoder) -> None:
        self.model, self.schema, self.encoder = model, model.schema, encoder
        self.text = model.schema.text

    def checked(self, request: Tensors) -> Tensors:
        """With absent inputs in full shape. A server may merge requests, so rules are of rows."""
        rows = tf.shape(request[next(iter(self.example))])[0]
        limits = {f"A call may have at most {MAX_TEXTS} rows": rows <= MAX_TEXTS}
        for name in REVIEW_COUNTS.keys() & request.keys():
            limits |= can_be_filled(name, request[name], rows)
        request = ensured(request, dict(sorted(limits.items())))
        full: Tensors = {}
        rules: Tensors = {}
        for name, tensor in request.items():
            widths = [tf.maximum(tf.shape(tensor)[1], 1)] if name in REVIEW_COUNTS else []
            full[name], fits = filled(name, tensor, [rows, *widths], name not in self.example)
            rules |= fits
        for name in REVIEW_COUNTS.keys() & request.keys():
            texts, count = full[name], full[REVIEW_COUNTS[name]]
            rules[f"{REVIEW_COUNTS[name]} must say how many of {name} are real"] = tf.where(
                count == ABSENT,
                is_absent(texts[:, 0]),
                (count >= 0) & (count <= tf.shape(texts)[1]),
            )
        return ensured(full, dict(sorted(rules.items())))

    def read(self, request: Tensors) -> tuple[Tensors, tf.Tensor]:
        """The completed inputs for a checked request, and the texts that their `words` are from."""
        raise NotImplementedError

    def targets(self, raw: tf.Tensor) -> tf.Tensor:
        raise NotImplementedError

    def answer(self, outputs: tf.Tensor) -> Tensors:
        raise NotImplementedError

    def explained(
        self, request: Tensors, inputs: Tensors, outputs: tf.Tensor
    ) -> tuple[Any, Tensors]:
        """For each row, the column of the outputs that is explained. And what names its parts."""
        raise NotImplementedError


class PostInterface(Interface):
    def __init__(self, model: Any, encoder: Encoder) -> None:
        super().__init__(model, encoder)
        self.specs, self.example, self.choice = {TEXT: _IDS}, {TEXT: ["A text."]}, {"about": _IDS}
        if model.regions:
            self.specs |= {"item": _IDS, "regions": tf.TensorSpec([None, *model.regions.shape])}
        self._names = np.array(self.schema.tables[TARGET].values, object)

    def read(self, request: Tensors) -> tuple[Tensors, tf.Tensor]:
        texts = request[TEXT]
        inputs = self.model.completed(
            {
                "words": self.encoder(self.text, texts),
                "item": self.encoder.items(request.get("item", tf.zeros_like(texts))),
                "time": tf.zeros_like(texts, tf.int64),
            }
        )
        if "regions" in request:
            brought = ~tf.reduce_all(is_absent(request["regions"]), [1, 2], keepdims=True)
            regions = self.encoder(self.model.regions, request["regions"])
            inputs["regions"] = tf.where(brought, regions, inputs["regions"])
        return inputs, texts

    def targets(self, raw: tf.Tensor) -> tf.Tensor:
        rows = self.encoder(self.schema.feature(TARGET), raw)
        return rows if rows.shape.rank == 2 else rows[:, None]

    def answer(self, outputs: tf.Tensor) -> Tensors:
        wanted = max(MAX_LABELS, self.model.listed(self.schema.protocol))
        best = tf.math.top_k(outputs, min(wanted, len(self._names)))
        return {"labels": tf.gather(self._names, best.indices), "scores": best.values}

    def explained(
        self, request: Tensors, inputs: Tensors, outputs: tf.Tensor
    ) -> tuple[Any, Tensors]:
        asked = tf.pad(self.targets(request["about"]), [[0, 0], [0, 1]])[:, 0] - FIRST_ID
        rule = {"The model does not know that label": (asked >= 0) | is_absent(request["about"])}
        asked = ensured({"asked": asked}, rule)["asked"]
        columns = tf.where(asked < 0, tf.math.top_k(outputs).indices[:, 0], asked)
        return columns, {"label": tf.gather(self._names, columns), **self.answer(outputs)}


class RatingInterface(Interface):
    def __init__(self, model: Any, encoder: Encoder) -> None:
        super().__init__(model, encoder)
        self.example = {side: list(self.schema.catalogue(side).ids[:1]) for side in SIDES}
        self.specs, self.choice = dict.fromkeys(SIDES, _IDS), {}

    def read(self, request: Tensors) -> tuple[Tensors, tf.Tensor]:
        ids = {"user": self.encoder.users, "item": self.encoder.items}
        inputs = self.model.completed({side: ids[side](request[side]) for side in SIDES})
        return inputs, tf.zeros([0], tf.string)

    def targets(self, raw: tf.Tensor) -> tf.Tensor:
        return raw[:, None]

    def answer(self, outputs: tf.Tensor) -> Tensors:
        return {"score": outputs[:, 0]}

    def explained(
        self, request: Tensors, inputs: Tensors, outputs: tf.Tensor
    ) -> tuple[Any, Tensors]:
        return tf.zeros_like(inputs["item"]), titles_at(self.schema.items, title=inputs["item"])


class ReviewInterface(RatingInterface):
    def __init__(self, model: Any, encoder: Encoder) -> None:
        super().__init__(model, encoder)
        for name, count in REVIEW_COUNTS.items():
            self.specs[name] = tf.TensorSpec([None, None], tf.string)
            self.specs[count] = tf.TensorSpec([None], tf.int32)

    def read(self, request: Tensors) -> tuple[Tensors, tf.Tensor]:
        """Reviews that a request brings take the place of the stored ones."""
        corpus, (stored, _) = self.model.corpus, super().read(request)
        lists, replaced = [], []
        for name, count in REVIEW_COUNTS.items():
            newest = request[count][:, None] - 1 - tf.range(corpus.per_document)
            texts = tf.gather(request[name], tf.maximum(newest, 0), batch_dims=1)
            lists.append(tf.where(newest >= 0, texts, ""))
            replaced.append(tf.tile(request[count][:, None] >= 0, [1, corpus.per_document]))
        brought, is_brought = tf.concat(lists, axis=1), tf.concat(replaced, axis=1)
        inputs = stored | {"reviews": tf.where(is_brought, 0, stored["reviews"])}
        for name, own in read_reviews(tf.reshape(brought, [-1]), self.text, self.encoder).items():
            own = tf.reshape(own, [-1, *stored[name].shape[1:]])
            inputs[name] = tf.where(is_brought[..., None], own, stored[name])
        return inputs, tf.where(is_brought, brought, tf.gather(corpus.texts, stored["reviews"]))

    def explained(
        self, request: Tensors, inputs: Tensors, outputs: tf.Tensor
    ) -> tuple[Any, Tensors]:
        """It names no user, as the reviews of an item are other people's."""
        corpus, items, reviews = self.model.corpus, self.schema.items, inputs["reviews"]
        rows = tf.gather(corpus.owners["item"], reviews)
        names = {
            "review_items": ids_at(rows, items),
            "review_ratings": tf.gather(corpus.ratings, reviews),
            "sentence_numbers": inputs["sentences"],
        }
        names |= titles_at(self.schema.items, title=inputs["item"], review_titles=rows)
        return tf.zeros_like(inputs["item"]), names


def interface_of(model: Any, encoder: Encoder | None = None) -> Interface:
    of_ratings = ReviewInterface if "reviews" in model.needs else RatingInterface
    kind = PostInterface if model.target.is_of_posts else of_ratings
    return kind(model, encoder or request_encoder(model.schema))
