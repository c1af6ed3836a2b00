"""From the files that users have to words and labels."""

import csv
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfattnrec as ta
from tfattnrec.backend import tf
from tfattnrec.data.words import as_tensor, word_lists, words_of


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('"Great," it\u2019s ÉCOLE-like!!', ["great", "it's", "école", "like"]),
        ("今天很好。iPhone手机", ["今", "天", "很", "好", "iphone", "手", "机"]),
        ("สวัสดี 😀😀 नमस्ते", ["ส", "วั", "ส", "ดี", "😀", "😀", "नमस्ते"]),
        ("a\x1fb\r\nc", ["a", "b", "c"]),
        ("... ?", []),
    ],
)
def test_words_in_any_script(text, words):
    assert list(word_lists([text])) == [words]


def test_sentences_end_at_marks_that_are_not_inside_a_number():
    words = words_of(as_tensor(["It is 3.5 m. Long!\nYes", "好。大", ""]))
    assert words.sentences.to_list() == [[0, 0, 0, 0, 0, 1, 2], [0, 1], []]


def test_bytes_that_are_not_utf_8_part_words():
    assert words_of(tf.constant([b"one\xfftwo"])).plain.to_list() == [[b"one", b"two"]]


@given(st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\x1f\ufffd")))
def test_the_written_words_give_the_text_back(text):
    (written,) = words_of(as_tensor([f"a{text}"])).written.to_list()
    assert b"".join(written).decode() == f"a{text}"


def tags_of(posts, **settings):
    return ta.Events(posts, task="tagging", **settings).split()[0].schema.tables["target"]


@pytest.mark.parametrize(
    "write",
    [
        ", ".join,
        ";".join,
        list,
        str,
        lambda tags: " ".join(f"#{tag}" for tag in tags),
        lambda tags: "".join(f"<{tag}>" for tag in tags),
        lambda tags: "|".join(tags * 2),
        "\uff0c".join,
        json.dumps,
        lambda tags: str(tuple(tags)),
        lambda tags: "{" + ",".join(tags) + "}",
        lambda tags: [f"#{tag}" for tag in tags],
    ],
)
def test_tags_as_people_write_them(posts, write):
    written = posts.assign(tags=posts["tags"].str.split("|").map(write))
    assert tags_of(written) == tags_of(posts)


def test_a_tag_in_a_list_is_never_parted(posts):
    tags = pd.Series([["Washington, D.C.", "c#"], ["(none)"]] * 300)
    assert set(tags_of(posts.assign(tags=tags)).values) == {"Washington, D.C.", "c#", "(none)"}


def test_untagged_and_anonymous_posts_leave_the_split_as_it_is(posts):
    newest = posts.index >= 500
    table = posts.assign(tags=posts["tags"].mask(newest, "NULL"), user_id=["u", ""] * 300)
    assert ta.Events(table, task="tagging").survey.sizes == (400, 50, 50)


def test_a_users_posts_of_one_day_may_be_in_two_parts(posts):
    table = posts.assign(user_id="u", timestamp=posts["timestamp"] // 86_400 * 86_400)
    assert len(ta.Events(table[:505], test=table[505:], task="tagging").split()[2]) == 95


def test_a_long_text_is_read_and_a_quote_that_swallows_rows_is_not(posts, tmp_path):
    table = posts[["text", "tags"]].copy()
    table.loc[1, "text"] = "soup " * 40_000
    table.to_csv(tmp_path / "long.csv", index=False)
    assert sum(ta.Events(tmp_path / "long.csv", task="tagging").survey.sizes) == 600
    table.loc[[1, 9], "text"] = ['"Never again', 'A 15" screen']
    table.to_csv(tmp_path / "raw.tsv", sep="\t", index=False, quoting=csv.QUOTE_NONE)
    with pytest.raises(ta.InputError, match="row 3: a cell opens with a quote"):
        ta.Events(tmp_path / "raw.tsv", task="tagging")


def test_a_model_of_clicks_refuses_the_settings_of_text(log):
    with pytest.raises(ta.InputError, match="no use for `text`"):
        ta.Events(log, text="category").split()


def test_several_columns_make_one_text(posts):
    parted = posts["text"].str.partition(". ").set_axis(["Title", "_", "body"], axis=1)
    given = [(posts, {}), (posts.drop(columns="text").join(parted), {"text": "title,body"})]
    first, second = (
        next(ta.Events(frame, task="tagging", **more).split()[0].batches(999))[0]["words"]
        for frame, more in given
    )
    assert np.array_equal(first, second)


def test_accents_are_the_same_however_they_are_stored(posts):
    composed = posts.assign(text=posts["text"] + " café")
    decomposed = composed.assign(text=composed["text"].str.normalize("NFD"))
    first, second = (ta.Events(x, task="tagging").split()[0].schema for x in (composed, decomposed))
    assert first.tables == second.tables


def test_the_vocabulary_is_of_the_training_part(posts):
    late = posts.assign(text=posts["text"].mask(posts.index >= 480, "later " + posts["text"]))
    schema = ta.Events(late, task="tagging").split()[0].schema
    assert "soup" in schema.tables["text"].values
    assert "later" not in schema.tables["text"].values


@pytest.mark.parametrize(
    ("task", "change", "settings", "message"),
    [
        ("tagging", {}, {"text": "body"}, "no column 'body'. Name it with --text"),
        ("tagging", {}, {"text": "text,tags"}, "would give the answer away"),
        ("tagging", {"tags": ""}, {}, "no rows with a label"),
        ("tagging", {}, {"features": ["label"]}, "no use for `features`"),
        ("tagging", {}, {"target_domain": "a"}, "no use for `target_domain`"),
        ("classification", {"label": None}, {}, "every row needs a label"),
        ("classification", {"domain": ["a", "b"] * 300}, {}, "--target-domain"),
        ("classification", {"domain": "dvd"}, {"target_domain": "dvds"}, "Did you mean 'dvd'"),
        ("rating", {"rating": 1}, {}, "need a column 'user_id'"),
        ("rating", {"rating": "good", "user_id": 1}, {}, "a finite number is expected"),
        ("rating", {"rating": 1, "user_id": 1, "text": ""}, {}, "empty in every training row"),
    ],
)
def test_a_bad_table_gets_one_message(posts, task, change, settings, message):
    with pytest.raises(ta.InputError, match=message):
        ta.Events(posts.assign(**change), task=task, **settings).split()


def test_a_log_of_clicks_is_not_split_for_text(log):
    with pytest.raises(ta.InputError, match="task='rating'"):
        ta.Events(log).split("rating")


def test_the_order_of_rows_does_not_matter(reviews):
    shuffled = reviews.sample(frac=1, random_state=0)
    first, second = (ta.Events(x, task="rating").split()[0].schema for x in (reviews, shuffled))
    assert first.reviews == second.reviews
    assert pd.Series(first.reviews.texts).isin(reviews["text"][:800]).all()
