"""What must also hold for every model that reads text."""

import json
from typing import Any, ClassVar

import numpy as np
import pytest

from tfattnrec.assessment import assess
from tfattnrec.data.records import to_example
from tfattnrec.report import Run, run_report
from tfattnrec.schema import PADDING, TARGET, TEXT, UNKNOWN
from tfattnrec.testing.batching import assert_batching_changes_nothing
from tfattnrec.testing.checks import assert_differ, assert_finite_gradients, assert_same
from tfattnrec.testing.contract import Contract
from tfattnrec.testing.subject import TextSubject

Row = dict[str, Any]


class RowContract(Contract):
    """Of the tasks in which each row has its own target."""

    subject_type = TextSubject
    signatures: ClassVar = {"serving_default", "examples", "explain", "against_trivial", "manifest"}
    shown_in_report: ClassVar[str] = "Explained examples"
    requests: ClassVar[list[Row]]
    """They differ in every width, and in the inputs that they leave out."""

    def test_keras_logs_the_metrics_that_a_run_reports(self, subject: TextSubject) -> None:
        logs = subject.model.evaluate(subject.test.dataset(100), verbose=0, return_dict=True)
        for name, value in subject.figures()[0].items():
            assert_same(logs[name], value)

    def test_a_report_explains_some_test_samples(self, served: TextSubject) -> None:
        metrics, examples, _ = assess(served.model, [served.train, served.validation, served.test])
        json.dumps([metrics, examples], allow_nan=False)
        assert self.shown_in_report in run_report(Run(served.model.label(), "", metrics, examples))

    def test_requests_merged_by_the_server_are_answered_as_alone(self, served: TextSubject) -> None:
        for signature in ("serving_default", "explain"):
            requests = [{name: [value] for name, value in row.items()} for row in self.requests]
            assert_batching_changes_nothing(served.servable, signature, requests)

    def test_an_example_is_answered_as_its_tensors_are(self, served: TextSubject) -> None:
        for row in self.requests:
            example = to_example(
                {name: np.array(x) for name, x in row.items() if "count" not in name}
            )
            expected, found = (
                served.one("serving_default", **row),
                served.one("examples", examples=example),
            )
            assert [x.tolist() for x in map(np.asarray, found.values())] == [
                np.asarray(expected[name]).tolist() for name in found
            ]


class TextContract(RowContract):
    shown_in_report = "<mark"

    def test_the_unknown_word_is_trained_and_the_padding_is_never_read(
        self, subject: TextSubject
    ) -> None:
        before, after = (
            m.embeddings.tables[TEXT].embeddings for m in (subject.untrained(), subject.model)
        )
        assert_differ(after[UNKNOWN], before[UNKNOWN])
        assert np.array_equal(after[PADDING], before[PADDING])

    def test_padding_between_words_changes_nothing(self, subject: TextSubject) -> None:
        inputs, _ = subject.completed()
        assert not inputs["words"][..., -1].any()
        spaced = {
            n: np.insert(inputs[n], 2, 0, axis=-1)[..., :-1]
            for n in inputs.keys() & {"words", "sentences"}
        }
        assert_same(subject.model(inputs | spaced), subject.model(inputs), margin=1e-5)

    @pytest.mark.parametrize("empty", [slice(None), slice(0, None, 2)], ids=["all", "some"])
    def test_empty_texts_are_finite_and_get_no_attention(
        self, subject: TextSubject, empty: slice
    ) -> None:
        inputs, targets = subject.completed()
        inputs["words"][empty] = PADDING
        model = subject.model.with_schema(subject.model.schema)
        assert_finite_gradients(model, inputs, targets, may_be_zero=True)
        outputs, attention = model(inputs, return_attention=True)
        assert np.isfinite(outputs).all()
        for name in attention.keys() & {"words", "sentences", "reviews"}:
            assert not attention[name].numpy()[empty].any(), name

    def test_attention_lines_up_with_the_text_and_changes_no_output(
        self, subject: TextSubject
    ) -> None:
        inputs, _ = subject.completed()
        outputs, attention = subject.model(inputs, return_attention=True)
        assert_same(outputs, subject.model(inputs))
        assert bool(attention) == ("attention" in subject.model.Options.model_fields)
        real = inputs["words"] != PADDING
        for name, mask in {"words": real, "sentences": real, "reviews": real.any(axis=-1)}.items():
            if name in attention:
                weights = attention[name].numpy()
                assert weights[mask].any(), name
                assert not weights[~mask].any(), name


class PostContract(TextContract):
    requests: ClassVar = [
        {"text": "Soup, by the wave."},
        {"text": ""},
        {"text": "山峰很高 " * 40, "item": "p1"},
        {"text": "w1 straße", "regions": [[0.5, -1.0, 2.0, 0.0], *[[np.nan] * 4] * 2]},
    ]

    def test_it_learns_the_words_that_give_a_label_away(self, subject: TextSubject) -> None:
        own, baselines = subject.figures()
        metric = "precision@1" if self.task == "tagging" else "accuracy"
        assert own[metric] > 0.9 > baselines["frequency"][metric] + 0.3

    def test_a_posts_own_label_and_its_neighbours_do_not_change_its_scores(
        self, subject: TextSubject
    ) -> None:
        """A model that asks with the true tag, or groups test posts by it, fails this."""
        inputs, targets = subject.batch(subject.test)
        expected = subject.model(inputs)
        for given in (targets, np.roll(targets, 1, axis=0)):
            assert_same(subject.model(inputs, training=False, targets=given)[0], expected)
        assert_same(subject.model({name: x[:1] for name, x in inputs.items()}), expected[:1])

    def test_training_input_and_the_export_agree(self, served: TextSubject) -> None:
        post = served.log.iloc[-1]
        expected = served.model(served.batch(served.test, 1024)[0])[-1].numpy()
        found = served.one("serving_default", text=post["text"], item=post["item_id"])
        names = np.array(served.model.schema.tables[TARGET].values)[np.argsort(-expected)]
        assert [label.decode() for label in found["labels"]] == names.tolist()
        assert_same(found["scores"], np.sort(expected)[::-1])

    def test_an_effect_is_the_score_less_that_without_the_word(self, served: TextSubject) -> None:
        def explained(words: list[str]) -> dict[str, np.ndarray]:
            return served.one("explain", text="".join(words), about="food")

        words = ["W1, ", "soup ", "never ", "峰", "w2"]
        whole = explained(words)
        others = [explained(words[:n] + words[n + 1 :])["score"] for n in range(len(words))]
        assert [word.decode() for word in whole["words"] if word] == words
        assert_same(whole["effect"][: len(words)], whole["score"] - others, margin=1e-5)
        assert whole["effect"].argmax() == 1


class TaggingContract(PostContract):
    """Subclass it as a pytest test class, with a class-scoped `model_name` fixture."""

    task = "tagging"

    def test_hashtags_in_a_request_are_not_read(self, served: TextSubject) -> None:
        plain, tagged = (
            served.one("serving_default", text=text)["scores"]
            for text in ("w1 w2", "#soup w1 #峰顶#w2, #wave#峰")
        )
        assert_same(tagged, plain)


class ClassificationContract(PostContract):
    """Subclass it as a pytest test class, with a class-scoped `model_name` fixture."""

    task = "classification"
