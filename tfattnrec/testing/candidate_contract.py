"""What must also hold for every model that scores candidates."""

import itertools
import json
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import pytest

from tfattnrec.assessment import assess
from tfattnrec.data.records import to_example
from tfattnrec.protocol import is_per_step, new_item_input
from tfattnrec.report import Run, run_report
from tfattnrec.schema import PADDING, UNKNOWN
from tfattnrec.testing.batching import assert_batching_changes_nothing
from tfattnrec.testing.checks import assert_differ, assert_finite_gradients, assert_same
from tfattnrec.testing.contract import Contract
from tfattnrec.testing.subject import Subject
from tfattnrec.testing.synthetic import START


class CandidateContract(Contract):
    subject_type = Subject
    signatures: ClassVar = {"serving_default", "examples", "rank", "top_k", "explain", "manifest"}

    # Learning

    def test_unknown_rows_are_trained_and_are_not_the_padding(self, subject: Subject) -> None:
        weights = subject.model.trainable_weights
        before = {w.ref(): old for w, old in zip(weights, subject.initial_weights, strict=True)}
        table = subject.model.embeddings.tables["item_id"].embeddings
        assert_differ(table[UNKNOWN], before[table.ref()][UNKNOWN])
        assert_differ(table[UNKNOWN], table[PADDING])

    def test_a_training_step_copies_no_whole_table(self, subject: Subject) -> None:
        """Else its cost would grow with the catalogue. Only a full softmax needs all items."""
        embeddings = subject.model.embeddings
        table = embeddings.tables[embeddings.of("item")[0].table]
        reads = [op for op in subject.training_step.get_operations() if op.type == "ReadVariableOp"]
        whole = [op.name for op in reads if op.outputs[0].shape == table.embeddings.shape]
        assert bool(whole) == table.dense_gradient, whole

    # Candidates

    def test_each_candidate_scores_as_it_does_alone(self, served: Subject) -> None:
        history = ["1", "2"]
        together = served.rank(history, ["5", "6"])
        assert_same(together, [served.rank(history, [item])[0] for item in ("5", "6")])
        assert_same(together[::-1], served.rank(history, ["6", "5"]))
        assert_differ(*together)

    def test_a_long_list_of_candidates_scores_as_its_parts_do(self, served: Subject) -> None:
        items = [str(number) for number in range(60)]
        alone = np.array([served.rank([click], items) for click in "123"])
        for copies in (7, 20):  # Two rows fit in a chunk, and then not even one.
            request = {"history": [["1"], ["2"], ["3"]], "history_length": [1] * 3}
            lists = {"candidates": [items * copies] * 3, "candidate_count": [60 * copies] * 3}
            assert_same(served.call("rank", **request, **lists), np.tile(alone, copies))

    def test_no_candidates_get_no_scores(self, subject: Subject) -> None:
        inputs, _ = subject.batch(subject.test, 8)
        for name in {"candidates", *subject.settings["candidate_features"]}:
            inputs[name] = inputs[name][:, :0]
        assert subject.model(inputs).shape == (8, 0)

    # Masks and short histories

    @pytest.mark.parametrize("width", [3, 50])
    def test_what_lies_beyond_the_stated_length_is_ignored(
        self, served: Subject, width: int
    ) -> None:
        def ask(extra: int) -> np.ndarray:
            return served.rank(
                ["1", "2"] + ["7"] * extra,
                ["5"],
                history_length=2,
                history_labels=[1, 0] + [1] * extra,
                history_times=[START, START + 60] + [START] * extra,
                history_feature_dwell=[1.0, 2.0] + [99.0] * extra,
            )

        assert_same(ask(width - 2), ask(0))

    @pytest.mark.parametrize("step", [0, 1, 2])
    def test_every_step_counts_that_the_model_reads(self, served: Subject, step: int) -> None:
        history = ["1", "2", "3"]
        changed = [*history[:step], "4", *history[step + 1 :]]
        scores = [served.rank(each, ["5"]) for each in (history, changed)]
        served.assert_read(3 - step, *scores)

    def test_the_raw_id_0_is_an_item(self, served: Subject) -> None:
        assert_differ(*served.rank(["5"], ["0", "never seen"]))
        for other in (["5"], ["5", "never seen"]):
            served.assert_read(1, served.rank(["5", "0"], ["8"]), served.rank(other, ["8"]))

    def test_a_value_per_step_counts(self, served: Subject) -> None:
        short, long = (
            served.rank(["2", "1"], ["5"], history_feature_dwell=[9.0, x]) for x in (1.0, 50.0)
        )
        served.assert_read(1, short, long)

    @pytest.mark.parametrize("empty", [slice(None), slice(0, None, 2)], ids=["all", "some"])
    def test_empty_histories_are_finite(self, subject: Subject, empty: slice) -> None:
        inputs, labels = subject.batch(subject.train, shuffle=True)
        inputs["history_length"][empty] = 0
        model = subject.model.with_schema(subject.model.schema)
        assert_finite_gradients(model, inputs, labels, may_be_zero=True)
        assert np.isfinite(model(inputs)).all()
        assert all(np.isfinite(weights).all() for weights in model.get_weights())

    def test_attention_lines_up_with_the_history_and_changes_no_score(
        self, subject: Subject
    ) -> None:
        inputs, _ = subject.batch(subject.test)
        inputs["history_length"][0] = 0
        scores, attention = subject.model(inputs, return_attention=True)
        assert_same(scores, subject.model(inputs))
        real = np.arange(inputs["history"].shape[1]) < inputs["history_length"][:, None]
        assert bool(attention) == ("attention" in subject.model.Options.model_fields)
        for name, weights in attention.items():
            assert weights.shape[:2] == scores.shape, name
            assert np.isfinite(weights).all(), name
            if is_per_step(name):
                assert not np.moveaxis(weights, -1, 1)[~real].any(), name
        if "history" in attention:
            clicked = real & (inputs["history_labels"] == 1)
            ages = np.cumsum(clicked[:, ::-1], axis=1)[:, ::-1]
            read = clicked & (ages <= subject.model.clicks_read)
            # Training may sharpen a softmax until it rounds weights down to zero.
            _, attention = subject.untrained()(inputs, return_attention=True)
            assert attention["history"].numpy()[:, 0][read].all()

    def test_a_long_history_is_cut_as_in_training(self, served: Subject) -> None:
        """The newest 50 clicks count, even behind 200 non-clicks."""
        clicks, skips = [str(n % 60) for n in range(70)], [str(n % 7) for n in range(200)]

        def ask(clicks: list[str], skips: list[str]) -> np.ndarray:
            labels = [1] * len(clicks) + [0] * len(skips)
            return served.rank(clicks + skips, ["5"], history_labels=labels)

        assert_same(ask(clicks, skips), ask(clicks[-50:], skips[-50:]))
        served.assert_read(1, ask(clicks, skips), ask([], skips))

    # Times

    def test_a_request_before_its_history_is_finite(self, served: Subject) -> None:
        times = {"history_times": [START, START + 60], "time": START - 10**6}
        assert np.isfinite(served.rank(["1", "2"], ["5"], **times)).all()

    # Ids and numbers

    def test_unknown_ids_score_alike_in_python_and_in_the_export(self, served: Subject) -> None:
        absent = served.absent_inputs()
        assert_same(served.rank(["z"], ["z"], user="z", device="z"), served.model(absent)[0])

    @pytest.mark.parametrize("name", ["user", "candidates", "history", "device"])
    def test_an_index_out_of_range_is_the_unknown_id(self, subject: Subject, name: str) -> None:
        inputs, _ = subject.batch(subject.test)
        unknown, *outside = (
            subject.model(inputs | {name: np.full_like(inputs[name], index)})
            for index in (UNKNOWN, -1, 10**6)
        )
        assert_same(outside, [unknown, unknown])

    # Lists

    def test_a_list_is_the_best_of_all_items_as_rank_scores_them(self, served: Subject) -> None:
        items, request = np.arange(60).astype(str), {"user": "u1", "device": "phone"}
        scores = served.rank(["1", "5"], items.tolist(), **request)
        listed, listed_scores = served.top_k(["1", "5"], k=7, exclude_seen=0, **request)
        assert_same(listed_scores, np.sort(scores)[::-1][:7])
        assert_same(listed_scores, scores[np.array(listed, int)])

    def test_a_list_holds_each_item_once_and_nothing_else(self, served: Subject) -> None:
        history = ["3", "3", "never seen", "0"]
        for exclude, left_out in ((0, ()), (1, ("0", "3"))):
            listed, _ = served.top_k(history, k=100, exclude_seen=exclude)
            assert sorted(listed) == sorted(set(map(str, range(60))).difference(left_out))

    # New items and explanations

    def test_new_items_score_as_in_python_with_the_same_features(self, served: Subject) -> None:
        """One is a candidate and one is in the history. A known item keeps its own values."""
        items = pd.DataFrame(
            {
                "item_id": ["clicked", "5", "offered"],
                "category": ["c1", "c3", "c2"],
                "tags": ["t2|t3|t5|t7", "t2", ""],
                "price": [np.nan, 1.0, 80.0],
                "look": [[1.0, -1.0, 0.5]] * 3,
            }
        )
        request = {"user_id": "u1", "device": "desk", "battery": 0.5, "slot": None}
        past = items[1::-1].assign(user_id="u1", timestamp=START + np.arange(2), label=1)
        expected, _ = served.in_python(items.assign(**request, timestamp=START + 9), past)

        ids = items.pop("item_id").tolist()
        new = {new_item_input(column): values.tolist() for column, values in items.items()}
        raw = {"user": "u1", "device": "desk", "battery": 0.5, "time": START + 9}
        raw |= {"history_labels": [1, 1], "history_times": [START, START + 1]}
        scores = served.rank(ids[1::-1], ids, new_items=ids, new_items_count=3, **new, **raw)
        assert_same(scores, expected, margin=1e-5)
        assert_differ(scores[2], served.rank(ids[1::-1], ids, **raw)[2])

    def test_an_effect_is_the_score_less_that_without_the_event(self, served: Subject) -> None:
        events: dict[str, Any] = {
            "history": ["1", "2", "7", "4"],
            "history_labels": [1, 0, 1, 1],
            "history_times": [START, START + 60, START + 7200, START + 7300],
            "history_feature_dwell": [1.0, 30.0, 2.0, 9.0],
        }
        request: dict[str, Any] = {"user": "u1", "time": START + 9000}

        def score(*steps: int) -> float:
            kept = {name: [values[n] for n in steps] for name, values in events.items()}
            return served.rank(candidates=["5"], **kept, **request)[0]

        explained = served.explain(item="5", **events, **request)
        others = [score(*steps) for steps in itertools.combinations(range(4), 3)][::-1]
        assert_same(explained["score"], score(0, 1, 2, 3))
        assert_same(explained["effect"], explained["score"] - others, margin=1e-5)

        past = pd.DataFrame(events).set_axis(["item_id", "label", "timestamp", "dwell"], axis=1)
        row = {"item_id": ["5"], "timestamp": START + 9000, "device": "", "battery": "", "slot": ""}
        _, weights = served.in_python(
            pd.DataFrame(row).assign(user_id="u1"), past.assign(user_id="u1")
        )
        assert ("attention" in explained) == ("history" in weights)
        small = {name for name, each in weights.items() if is_per_step(name) and each.ndim <= 4}
        assert explained.keys() >= small - {"history"}
        explained["history"] = explained.get("attention", np.empty(0))
        for name in weights.keys() & explained.keys():
            assert_same(explained[name], weights[name][0, 0])

    def test_a_report_explains_some_test_samples(self, served: Subject) -> None:
        metrics, examples, _ = assess(served.model, [served.train, served.validation, served.test])
        json.dumps([metrics, examples], allow_nan=False)
        assert examples["explained"][0]["item"] in served.model.schema.items.ids
        assert served.model.label() in run_report(Run(served.model.label(), "", metrics, examples))

    # Saving and exporting

    def test_training_input_and_every_signature_agree(self, served: Subject) -> None:
        row = served.log.iloc[-1]
        past = served.log[served.log["user_id"] == row["user_id"]].iloc[:-1]
        raw = {
            "user": row["user_id"],
            "time": row["timestamp"],
            "device": row["device"],
            "battery": row["battery"],
            "history_labels": past["label"].tolist(),
            "history_times": past["timestamp"].tolist(),
            "history_feature_dwell": past["dwell"].tolist(),
        }
        history, item = past["item_id"].tolist(), row["item_id"]
        shown = {f.key: str(row[f.column]) for f in served.model.schema.of("candidate")}
        sample = raw | shown | {"history": history, "item": item}
        tensors = {name: [value] for name, value in sample.items()}
        example = to_example({name: np.array(value) for name, value in tensors.items()})

        expected = served.model(served.batch(served.test, 1024)[0])[-1]
        assert_same(
            served.rank(history, [item], **{k: [v] for k, v in shown.items()}, **raw), expected
        )
        assert_same(served.call("serving_default", history_length=[len(past)], **tensors), expected)
        assert_same(served.call("examples", examples=[example])[0], expected)

    def test_requests_merged_by_the_server_are_answered_as_alone(self, served: Subject) -> None:
        """They differ in every width, and in the inputs that they leave out."""
        timed = {"history_times": [START, START + 60], "time": START + 99, "user": "u1"}
        new = {"new_items": ["x"], "new_items_count": 1}
        rows: list[dict[str, Any]] = [
            {"history": ["7"], **new, "new_items_feature_tags": ["t2|t3|t5|t7"]},
            {"history": ["1", "x", "3", "4"], "device": "phone"},
            {"history": [""], "history_length": 0, "history_labels": [0], "battery": 0.1},
            {"history": ["2", "x"], "history_labels": [0, 1], **timed},
            {"history": ["x", "y", "9"], "history_feature_dwell": [50.0, 1.0, 2.0]}
            | {
                "new_items": ["y", "x"],
                "new_items_count": 2,
                "new_items_feature_price": [1.0, 9.0],
            },
        ]
        offered = [["x", "5"], ["6"], ["1", "2", "x"], ["4"], ["x", "y"]]
        own: dict[str, list[dict[str, Any]]] = {
            "rank": [{"candidates": ids, "candidate_count": len(ids)} for ids in offered],
            "serving_default": [{"item": ids[0]} for ids in offered],
            "explain": [{"item": ids[0]} for ids in offered],
            "top_k": [{"k": 2, "exclude_seen": 1}, {"k": 5}, {}, {"exclude_seen": 1}, {"k": 1}],
        }
        for signature, parts in own.items():
            requests = [
                {n: [x] for n, x in {"history_length": len(row["history"]), **row, **part}.items()}
                for row, part in zip(rows, parts, strict=True)
            ]
            assert_batching_changes_nothing(served.servable, signature, requests)

        examples = [
            {"examples": [to_example({n: np.array(x) for n, x in (row | {"item": "5"}).items()})]}
            for row in rows
        ]
        for signature in {"examples", "target_rank"}.intersection(served.servable.signatures):
            assert_batching_changes_nothing(served.servable, signature, examples)
