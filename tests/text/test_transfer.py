"""Learning from another domain, from noisy tags, and from what was pretrained."""

import gzip

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import tfattnrec as ta
from tfattnrec import training
from tfattnrec.backend import keras
from tfattnrec.data.witnesses import share_events
from tfattnrec.schema import FIRST_ID
from tfattnrec.testing import synthetic_posts
from tfattnrec.testing.checks import assert_differ, assert_same

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


@pytest.fixture(scope="module")
def domains():
    """The target is the newest and the smallest. Of its two cues, the source has only one."""
    texts = synthetic_posts(1000)
    texts = texts[texts["tags"].isin(["sea", "food", "山"])].reset_index(drop=True)
    is_target = texts.index >= 220
    texts = texts.assign(domain=np.where(is_target, "new", "old"))[
        is_target | (texts["label"] != "山")
    ]
    return ta.Events(texts, task="classification", target_domain="new", text_length=12).split()


def test_only_the_target_domain_is_held_out(domains):
    train, validation, test = domains
    assert len(train.source()) + len(train.target()) == len(train)
    assert min(len(train.source()), len(train.target())) > 100
    assert len(validation.source()) == len(test.source()) == 0 < len(test)


def test_the_penalty_is_on_the_distance_from_a_frozen_copy(domains):
    train = domains[0]
    model = ta.models.ACBiLSTM(train.schema, transfer_penalty=0.5)
    inputs, targets = next(train.batches(8))
    model.anchor()
    for weight in (model.pool.query, *model.label_vectors.weights):
        weight.assign_add(np.full(weight.shape, 0.1, np.float32))
    model(inputs, training=True, targets=targets)
    assert_same(sum(model.losses), 0.5 * 0.01 * 64)


@pytest.mark.slow
def test_fine_tuning_adds_what_the_source_lacks(domains):
    def accuracy(transfer):
        settings = {"model": "ac-bilstm", "transfer": transfer, "epochs": 12, "patience": 12}
        config = ta.Config().updated(settings | {"transfer_penalty": 0.001, "learning_rate": 0.01})
        course = training.fit(config, *domains[:2]).course
        return course["epochs"][course["best_epoch"] - 1]["val_accuracy"]

    assert accuracy("fine-tune") > 0.9 > 0.8 > accuracy("source-only")


@pytest.mark.slow
def test_wrongly_tagged_posts_get_less_weight_in_their_bags():
    posts = synthetic_posts(1500).assign(tags=lambda posts: posts["label"])
    noisy = posts["tags"].mask(posts.index % 5 == 0, np.roll(posts["tags"], 1))
    train, *_ = ta.Events(posts.assign(tags=noisy), task="tagging", text_length=12).split()
    keras.utils.set_random_seed(0)
    model = ta.models.TemporalHashtagLSTM(train.schema)
    model.compile()
    model.fit(train.dataset(32), epochs=3, verbose=0)
    weights = model.bag_weights(*next(train.batches(400))).numpy().sum(axis=1)
    wrong = (noisy != posts["tags"])[:400]
    assert weights[wrong].mean() < 0.5 * weights[~wrong].mean()


def row_of(model, key, value):
    table = model.embeddings.tables[key].embeddings
    return table[FIRST_ID + model.schema.tables[key].values.index(value)].numpy()


@pytest.mark.parametrize("freeze", [True, False])
def test_pretrained_vectors_start_or_freeze_a_table(log, freeze, tmp_path):
    train, *_ = ta.Events(log[:1200]).split()
    model = ta.models.DIN(train.schema, embedding_dim=2).use_vectors("item_id", {7: [1, 2]}, freeze)
    model.save(tmp_path / "model.keras")
    model = keras.models.load_model(tmp_path / "model.keras")
    other = row_of(model, "item_id", "8")
    model.compile()
    model.fit(train.dataset(128), verbose=0)
    assert (row_of(model, "item_id", "7").tolist() == [1, 2]) == freeze
    assert_allclose(row_of(model, "item_id", "7"), [1, 2], atol=0.1)
    assert_differ(row_of(model, "item_id", "8"), other)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("glove.txt", 'Soup 1 2\n" 0 0\nsoup 3 4\nnull 5 6\n'),
        ("words.vec.gz", "2 2\nother 0 0 \nsoup 1 2 \n"),
        ("table.csv", "word,f0,f1\nsoup,1,2\n"),
        ("cells.tsv", "word\tvector\nsoup\t1|2\n"),
    ],
)
def test_files_of_word_vectors(posts, name, content, tmp_path):
    (tmp_path / name).write_bytes((gzip.compress if "gz" in name else bytes)(content.encode()))
    schema = ta.Events(posts, task="tagging").split()[0].schema
    model = ta.models.GlobalLocalCNN(schema, embedding_dim=2).use_vectors("text", tmp_path / name)
    assert row_of(model, "text", "soup").tolist() == [1, 2]


@pytest.mark.parametrize(
    ("column", "vectors", "message"),
    [
        ("txt", {"soup": [1, 2]}, "Did you mean 'text'"),
        ("text", {"soup": [1, 2, 3]}, "have 3 numbers, but its table .* has 2"),
        ("text", {"Suppe": [1, 2]}, "None of the vectors"),
        ("text", {"soup": [1, 2], "wave": [1]}, "lacks some of its numbers"),
        ("text", "nowhere.txt", "Cannot read nowhere.txt"),
    ],
)
def test_vectors_that_do_not_fit_are_refused(posts, column, vectors, message):
    schema = ta.Events(posts, task="tagging").split()[0].schema
    with pytest.raises(ta.InputError, match=message):
        ta.models.GlobalLocalCNN(schema, embedding_dim=2).use_vectors(column, vectors)


def test_a_config_names_its_vectors_relative_to_itself(posts, tmp_path):
    (tmp_path / "v.txt").write_text("soup 1 2\n")
    (tmp_path / "c.yaml").write_text(
        "vectors: {text: v.txt}\nfreeze_vectors: true\nembedding_dim: 2"
    )
    config = ta.Config.load(tmp_path / "c.yaml").updated({"model": "global-local-cnn", "epochs": 1})
    fitted = training.fit(config, *ta.Events(posts, task="tagging").split()[:2])
    assert row_of(fitted.model, "text", "soup").tolist() == [1, 2]


@pytest.mark.slow
def test_a_warm_start_keeps_words_and_tags_though_both_have_grown(tagger, posts):
    later = posts.assign(
        timestamp=posts["timestamp"] + 10**7,
        text=posts["text"].mask(posts.index % 2 == 0, "fresh " + posts["text"]),
        tags=posts["tags"].mask(posts.index % 2 == 0, "fresh"),
    )
    schema = ta.Events(later, task="tagging", text_length=16).split()[0].schema
    grown = ta.models.GlobalLocalCNN(schema).warm_start(tagger.model)
    words = np.array([[FIRST_ID + schema.tables["text"].values.index("soup")] + [0] * 15])
    outputs = grown({"words": words})[0].numpy()
    assert schema.tables["target"].values[outputs.argmax()] == "food"


@pytest.mark.slow
def test_a_warm_start_keeps_the_reviews_of_users_who_have_been_quiet(rater, reviews):
    later = reviews[:200].assign(
        timestamp=reviews["timestamp"] + 10**7, user_id="other", text="New"
    )
    warm = ta.Estimator("aconn", epochs=1, text_length=12).fit(later, warm_start=rater)
    before, after = (each.explain(user="u1", item="new")["user_reviews"] for each in (rater, warm))
    assert (
        [(x["item"], x["rating"]) for x in after]
        == [(x["item"], x["rating"]) for x in before]
        != []
    )


def test_empty_texts_do_not_look_like_shared_events(posts):
    table = posts[["tags"]].assign(text=posts["text"].mask(posts.index % 5 == 0, ""))
    witnesses = ta.Events(table, task="tagging").survey.witnesses
    assert not share_events(witnesses.training, witnesses.test)


def test_the_domains_may_come_in_files_of_their_own(posts):
    source, target = posts[:400].assign(domain="old"), posts[400:]
    held_out = {"validation": target[:100], "test": target[100:].assign(domain=["new", "old"] * 50)}
    events = ta.Events(source, **held_out, task="classification", target_domain="new")
    train, *_ = parts = events.split()
    assert list(map(len, parts)) == [400, 100, 50]
    assert "50 rows that are held out but not of the target domain" in events.survey.describe()
    assert list(map(len, ta.models.ACBiLSTM(train.schema).stages(train))) == [400]


def test_word_vectors_leave_the_topics_alone(posts):
    schema = ta.Events(posts, task="tagging").split()[0].schema
    model = ta.models.TopicalLSTM(schema, embedding_dim=2, topics=2)
    assert not model.use_vectors("text", {"soup": [1, 2]}).topics.get_weights()[0].any()


@pytest.mark.slow
def test_a_real_encoder_knows_words_that_training_never_saw(tmp_path):
    """`min_count` leaves the vocabulary empty, so only the encoder can read."""
    pytest.importorskip("transformers")
    good = [
        "great",
        "superb",
        "excellent",
        "wonderful",
        "perfect",
        "fantastic",
        "amazing",
        "lovely",
        "brilliant",
    ]
    bad = [
        "awful",
        "terrible",
        "horrible",
        "useless",
        "dreadful",
        "broken",
        "worthless",
        "lousy",
        "rubbish",
    ]
    rows = [
        (
            f"u{item}-{n}",
            item,
            5 - 4 * (item % 2),
            f"{(good, bad)[item % 2][(item + n) % 9]} product",
        )
        for n in range(2)
        for item in range(300)
    ]
    log = pd.DataFrame(rows, columns=["user_id", "item_id", "rating", "text"])
    settings = {"min_count": 1000, "biases": False, "learning_rate": 0.01, "epochs": 8}
    with_it, without = (
        ta.Estimator("deepclfm", text_encoder=name, **settings).fit(log) for name in (ENCODER, None)
    )
    assert with_it.metrics["test"]["rmse"] < 0.7 * without.metrics["test"]["rmse"]
    loaded = ta.Estimator.load(with_it.save(tmp_path / "run"))
    assert_same(loaded.predict(log[:9])["score"], with_it.predict(log[:9])["score"])
