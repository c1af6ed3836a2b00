"""What must also hold for every ranking model."""

import numpy as np
import pytest

from tfattnrec.metrics import group_auc
from tfattnrec.protocol import ABSENT, is_per_step
from tfattnrec.testing.candidate_contract import CandidateContract
from tfattnrec.testing.checks import assert_finite_gradients, assert_same
from tfattnrec.testing.subject import Subject
from tfattnrec.testing.synthetic import FEATURES


class RankingContract(CandidateContract):
    """Subclass it as a pytest test class, with a class-scoped `model_name` fixture."""

    task = "ranking"

    def test_it_learns_a_taste_that_only_the_history_shows(self, subject: Subject) -> None:
        inputs, labels = subject.batch(subject.test, 1024)
        auc = group_auc(labels.ravel(), subject.model(inputs).numpy().ravel())
        assert auc > 0.75  # Without the history, 0.56 is the most there is to get.

    def test_it_starts_at_the_base_rate_of_rare_clicks(self, subject: Subject) -> None:
        log = subject.log.assign(label=subject.log.index % 200 == 0)
        train, validation, _ = subject.split(log)
        scores = type(subject.model)(train.schema)(subject.batch(validation, 512)[0])
        assert 0.002 < np.mean(scores) < 0.012

    def test_it_trains_on_sampled_negatives(self, subject: Subject) -> None:
        train, _, _ = subject.split(subject.log.query("label == 1"), label="none")
        inputs, labels = subject.batch(train)
        assert labels.shape == (64, 5)
        assert_finite_gradients(type(subject.model)(train.schema), inputs, labels)

    def test_a_rows_own_label_and_outcome_do_not_change_its_score(self, subject: Subject) -> None:
        log = subject.log.copy()
        log.loc[log["timestamp"].idxmax(), ["label", "dwell"]] = [1 - log["label"].iloc[-1], 500.0]
        assert log["timestamp"].idxmax() == log.index[-1]
        *_, test = subject.split(log, **FEATURES)
        before, after = (subject.batch(part, 1024) for part in (subject.test, test))
        assert before[1][-1] != after[1][-1]
        assert_same(subject.model(before[0]), subject.model(after[0]))

    def test_a_list_of_clicks_is_not_a_user_who_clicks_everything(self, subject: Subject) -> None:
        inputs, labels = subject.batch(subject.test, 1024)
        length = inputs["history_length"]
        clicked = (inputs["history_labels"] == 1) & (np.arange(length.max()) < length[:, None])
        clicks_first = np.argsort(~clicked, axis=1, kind="stable")
        for name in filter(is_per_step, inputs):
            inputs[name] = inputs[name][np.arange(len(length))[:, None], clicks_first]
        inputs["history_length"] = clicked.sum(axis=1, dtype=np.int32)
        inputs["history_labels"][:] = ABSENT
        assert abs(np.mean(subject.model(inputs)) - labels.mean()) < 0.07

    def test_without_times_it_is_still_calibrated(self, subject: Subject) -> None:
        inputs, labels = subject.batch(subject.test, 1024)
        for name in ("time", "history_times"):
            inputs[name][:] = ABSENT
            scores = subject.model(inputs).numpy().ravel()
            assert abs(scores.mean() - labels.mean()) < 0.07
            assert group_auc(labels.ravel(), scores) > 0.75

    @pytest.mark.parametrize("logit", [-100.0, 100.0])
    def test_a_sure_and_wrong_model_still_learns(self, subject: Subject, logit: float) -> None:
        model = subject.model.with_schema(subject.model.schema)
        model.counting.bias.assign([logit])
        inputs, labels = subject.batch(subject.test)
        wrong = np.full_like(labels, logit < 0)
        assert 50 < assert_finite_gradients(model, inputs, wrong) < 150
