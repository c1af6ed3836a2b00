"""Each table has its answer in a place that a model must not read, and nowhere else."""

import numpy as np
import pandas as pd
import pytest

import tfattnrec as ta
from tfattnrec.data.words import word_lists
from tfattnrec.schema import FIRST_ID


def test_no_document_holds_its_own_review_or_a_held_out_one():
    rng = np.random.default_rng(0)
    log = pd.DataFrame(
        {"user_id": rng.integers(30, size=400), "item_id": rng.integers(30, size=400)}
    )
    log = log.assign(timestamp=1_700_000_000 + log.index, rating=log.index % 5)
    log["text"] = "r" + log.index.astype(str)
    parts = ta.Events(log, task="rating", reviews=5, min_count=1).split()
    model = ta.models.DeepCoNN(parts[0].schema)
    words = np.array(["", "", *parts[0].schema.tables["text"].values])
    inputs = [model.completed(next(part.batches(400))[0])["words"][..., 0] for part in parts]
    newest_first, repeated = log[:320][::-1], log.duplicated(["user_id", "item_id"], keep=False)
    assert repeated.any()
    for row, documents in zip(log.itertuples(), words[np.concatenate(inputs)], strict=True):
        same_user, same_item = (newest_first[c] == getattr(row, c) for c in ("user_id", "item_id"))
        for found, own in ((documents[:5], same_user), (documents[5:], same_item)):
            # One review is kept to spare, so a pair with several leaves a shorter document.
            allowed = newest_first["text"][own][:6][~(same_user & same_item)][:5].tolist()
            assert found.tolist() == allowed + [""] * (5 - len(allowed))


def test_a_rating_that_only_its_own_review_states_is_not_learned(reviews):
    ratings = np.random.default_rng(1).integers(1, 6, len(reviews))
    told = reviews.assign(rating=ratings, text=[f"stars{each}" for each in ratings])
    metrics = (
        ta.Estimator("deepconn", epochs=3, learning_rate=0.01, text_length=2).fit(told).metrics
    )
    assert metrics["test"]["rmse"] > 0.95 * metrics["baselines"]["mean"]["rmse"]


@pytest.mark.parametrize("form", ["#{}", "\uff03{}", "#{}#w1", "#题{}#"])
def test_hashtags_leave_the_text(posts, form):
    tagged = posts["text"] + posts["tags"].map(lambda x: " ".join(map(form.format, x.split("|"))))
    clean, marked = (
        ta.Events(frame, task="tagging").split()[2] for frame in (posts, posts.assign(text=tagged))
    )
    assert marked.schema.tables == clean.schema.tables
    assert np.array_equal(*(next(part.batches(999))[0]["words"] for part in (clean, marked)))


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("#NBA#今天的比赛非常精彩大家", "今天的比赛非常精彩大家"),
        ("北京的#长城\uff0c很开心。#旅游", "北京的很开心"),
        ("今天#北京 旅游#去了", "今天去了"),
        ("#Taylor Swift# 演唱会", "演唱会"),
        ("#旅行#美食 好", "好"),
        ("#node.js and #l'été, #a #b so #c. C# too", "andsoctoo"),
    ],
)
def test_what_stays_beside_a_hashtag(text, left):
    assert "".join(*word_lists([text], hashtags=False)) == left


def test_the_baseline_does_not_read_hashtags_either(posts):
    tags = np.random.default_rng(1).choice(["a", "b", "c", "d"], len(posts))
    told = posts.assign(tags=tags, text=posts["text"] + " #" + tags)
    metrics = ta.Estimator("global-local-cnn", epochs=2, k=1, text_length=16).fit(told).metrics
    assert max(each["f1@1"] for each in (metrics["test"], *metrics["baselines"].values())) < 0.45


def test_a_repost_is_left_out_of_the_later_part_and_the_user_is_told(posts):
    texts, tags = posts["text"].copy(), posts["tags"].copy()
    texts[[490, 590]] = [f"RT @ann: {texts[3].upper()} #sea", texts[500]]
    texts[7], tags[595] = texts[3], ""
    events = ta.Events(posts.assign(text=texts, tags=tags), task="tagging")
    assert set(posts.index) - {r for part in events.split() for r in part.frame["row"]} == {
        490,
        590,
        595,
    }
    assert "1 rows that have no tags" in events.survey.describe()
    assert "2 rows that repeat a text" in events.survey.describe()
    assert sum(events.survey.sizes) == 597


def test_bags_ask_with_the_true_tag_in_training_alone(posts):
    train, *_ = ta.Events(posts, task="tagging").split()
    inputs, targets = next(train.batches(64))
    model = ta.models.TemporalHashtagLSTM(train.schema, dropout=0, id_dropout=0, bag_share=1)
    outputs = model(inputs).numpy()
    alone = -(np.log(outputs[np.arange(64)[:, None], targets - FIRST_ID]) * (targets > 0)).sum(1)
    in_test, in_training = (model(inputs, training=x, targets=targets)[1] for x in (False, True))
    assert np.allclose(in_test, alone, atol=1e-5)
    assert not np.allclose(in_training, alone, atol=1e-3)
