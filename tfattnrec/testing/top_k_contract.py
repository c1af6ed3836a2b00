"""What must also hold for every next-item and pairwise model."""

import numpy as np

from tfattnrec.backend import keras
from tfattnrec.callbacks import KeepBest
from tfattnrec.data.records import to_example
from tfattnrec.testing.candidate_contract import CandidateContract
from tfattnrec.testing.checks import assert_same
from tfattnrec.testing.subject import Subject
from tfattnrec.testing.synthetic import synthetic_log


class TopKContract(CandidateContract):
    def test_it_learns_each_users_taste(self, subject: Subject) -> None:
        """From ids alone. A user clicks a quarter of the items, and all are equally popular."""
        log = synthetic_log(events=60)
        train, validation, test = subject.split(
            log, split="leave-one-out", exclude_seen=False, k=15, history_length=10
        )
        keras.utils.set_random_seed(0)
        model = type(subject.model)(train.schema)
        model.compile()
        model.fit(
            train.dataset(128),
            validation_data=validation.dataset(512),
            epochs=8,
            callbacks=[KeepBest("val_hit_rate@15", mode="max")],
            verbose=0,
        )
        logs = model.evaluate(test.dataset(512), return_dict=True, verbose=0)
        # Chance gives 0.25, the best guess from one click 0.63, and the true taste 0.79.
        assert logs["hit_rate@15"] > (0.5 if model.clicks_read == 1 else 0.6)

    def test_a_stranger_gets_the_most_clicked_items(self, served: Subject) -> None:
        items = served.model.schema.items
        clicks = dict(zip(items.ids, items.clicks, strict=True))
        for history in ([], ["never seen"]):
            listed, _ = served.top_k(history, user="new", k=5)
            assert [clicks[item] for item in listed] == sorted(items.clicks, reverse=True)[:5]

    def test_evaluation_ranks_as_the_export_lists(self, served: Subject) -> None:
        request = {"user": "u1", "device": "desk"}
        listed, _ = served.top_k(["1", "5"], k=60, **request)
        values = {name: np.array([value]) for name, value in request.items()}
        examples = [
            to_example(values | {"history": np.array(["1", "5"]), "item": np.array([item])})
            for item in (listed[0], listed[17], "never seen")
        ]
        ranks = served.call("target_rank", examples=examples)
        assert ranks.tolist() == [[1, 60], [18, 60], [np.inf, 60]]

    def test_the_whole_catalogue_scores_as_candidates_do(self, subject: Subject) -> None:
        inputs, _ = subject.batch(subject.test, 5)
        model = subject.model
        every_item = np.tile(model.shelf.rows, [5, 1])
        assert_same(model.score_shelf(inputs), model(inputs | {"candidates": every_item}))


class NextItemContract(TopKContract):
    """Subclass it as a pytest test class, with a class-scoped `model_name` fixture."""

    task = "next-item"


class PairwiseContract(TopKContract):
    """Subclass it as a pytest test class, with a class-scoped `model_name` fixture."""

    task = "pairwise"
