"""What must also hold for every model that predicts ratings."""

from typing import ClassVar

import numpy as np

from tfattnrec.schema import UNKNOWN
from tfattnrec.testing.checks import assert_differ, assert_same
from tfattnrec.testing.subject import TextSubject
from tfattnrec.testing.text_contract import RowContract, TextContract


class RatingContract(RowContract):
    """Subclass it as a pytest test class, with a class-scoped `model_name` fixture."""

    task = "rating"
    requests: ClassVar = [
        {"user": "u1", "item": "2"},
        {"user": "never seen", "item": ""},
        {"user": "u5", "item": "3"},
    ]

    def test_it_beats_the_mean_rating(self, subject: TextSubject) -> None:
        own, baselines = subject.figures()
        assert own["rmse"] < baselines["mean"]["rmse"] - 0.1

    def test_an_index_out_of_range_is_the_unknown_id(self, subject: TextSubject) -> None:
        rows = np.array([UNKNOWN, -1, 10**6], "i4")
        unknown, *outside = subject.model({"user": rows, "item": rows}).numpy()
        assert_same(outside, [unknown, unknown])

    def test_training_input_and_the_export_agree(self, served: TextSubject) -> None:
        row = served.log.iloc[-1]
        found = served.one("serving_default", user=row["user_id"], item=row["item_id"])
        assert_same(found["score"], served.model(served.batch(served.test, 1024)[0])[-1, 0])


class ReviewContract(TextContract, RatingContract):
    """In the place of `RatingContract`, for a model that reads reviews."""

    requests: ClassVar = [
        {"user": "u1", "item": "2", "item_reviews": ["Sturdy. w1"], "item_review_count": 1},
        {"user": "never seen", "item": ""},
        {
            "user": "u2",
            "item": "3",
            "user_reviews": ["w1", "", "flimsy w2"],
            "user_review_count": 3,
        },
        {"user": "u3", "item": "4"},
    ]

    def test_it_learns_what_only_the_reviews_show(self, subject: TextSubject) -> None:
        own, baselines = subject.figures()
        assert own["rmse"] < baselines["biases"]["rmse"] - 0.02 < baselines["mean"]["rmse"]

    def test_a_ratings_own_review_does_not_change_its_prediction(
        self, subject: TextSubject
    ) -> None:
        schema = subject.model.schema
        reviews = schema.reviews
        texts = ("sturdy " * 5, "flimsy " * 5, *reviews.texts[2:])
        changed = schema.model_copy(update={"reviews": reviews.model_copy(update={"texts": texts})})
        models = subject.model, subject.model.with_schema(changed)
        own = {"user": np.array(reviews.users[:1], "i4"), "item": np.array(reviews.items[:1], "i4")}
        assert_same(*(model(own) for model in models))
        assert_differ(*(model(own | {"user": np.array([UNKNOWN], "i4")}) for model in models))

    def test_an_effect_is_the_rating_less_that_without_the_review(
        self, served: TextSubject
    ) -> None:
        def explained(texts: list[str]) -> dict[str, np.ndarray]:
            lists = {"item_reviews": texts, "item_review_count": len(texts)}
            return served.one("explain", user="u1", item="new", **lists)

        texts = ["w1 flimsy. w2", "Sturdy w3 w4!", "flimsy"]
        whole = explained(texts)
        others = [explained(texts[:n] + texts[n + 1 :])["score"] for n in range(3)]
        assert [b"".join(words).decode() for words in whole["words"][4:7]] == texts[::-1]
        assert_same(whole["effect"][4:7], whole["score"] - others[::-1], margin=1e-5)
        assert explained(["w1 sturdy"] * 3)["score"] > explained(["w1 flimsy"] * 3)["score"] + 0.5
