"""The estimator, the command line and gRPC give the same answers."""

import io
import json

import numpy as np
import pandas as pd
import pytest

import tfattnrec as ta
from tfattnrec.serving import Client, Server, ServingError
from tfattnrec.testing.checks import assert_differ, assert_same

pytestmark = pytest.mark.slow  # The pipeline's tests serve each task too.


@pytest.fixture(scope="module")
def runs(tagger, rater, tmp_path_factory):
    folder = tmp_path_factory.mktemp("text")
    return {"tagger": tagger.save(folder / "tagger"), "rater": rater.save(folder / "rater")}


@pytest.fixture(scope="module")
def clients(runs):
    with (
        Server(runs["tagger"] / "export", "m", port=0) as first,
        Server(runs["rater"] / "export", "m", port=0) as second,
    ):
        yield {"tagger": Client(first.address, "m"), "rater": Client(second.address, "m")}


def test_tags(tagger, clients, runs, posts, cli, tmp_path):
    rows = pd.DataFrame({"Text": ["Soup!", "一座高峰", None, "=wave"], "note": range(4)})
    expected = tagger.predict(rows)
    assert [x.split("|")[0] for x in expected["predicted"][[0, 1, 3]]] == ["food", "山", "sea"]
    pd.testing.assert_frame_equal(clients["tagger"].predict(rows), expected, atol=1e-6)
    (best,) = clients["tagger"].predict([{"text": "Soup!"}])
    assert best[0] == {"label": "food", "score": pytest.approx(expected["score"][0])}

    rows.rename(columns={"Text": "post"}).to_csv(tmp_path / "rows.csv", index=False)
    result = cli("predict", runs["tagger"], tmp_path / "rows.csv", "--text", "post")
    printed = pd.read_csv(io.StringIO(result.stdout))
    assert printed["predicted"].tolist() == expected["predicted"].tolist()
    assert printed["post"][3] == "'=wave"

    stored = pd.read_csv(runs["tagger"] / "predictions.csv")
    assert stored["predicted"].tolist() == tagger.predict(posts[540:])["predicted"].tolist()
    assert tagger.evaluate(posts[540:]) == pytest.approx(tagger.metrics["test"])


def test_ratings(rater, clients, runs, reviews):
    rows = reviews[900:].assign(item_id=lambda rows: rows["item_id"].astype(int))
    expected = pd.read_csv(runs["rater"] / "predictions.csv")["score"]
    for asked in (rater, ta.Estimator.load(runs["rater"]), clients["rater"]):
        assert_same(asked.predict(rows)["score"], expected)
    assert rater.evaluate(rows) == pytest.approx(rater.metrics["test"])

    pair = {"user": "u1", "item": 2}
    lists = ({}, {"item_reviews": []}, {"item_reviews": ["flimsy"] * 500})
    stored, none, brought = clients["rater"].predict([pair | each for each in lists])
    assert_same(stored, rater.predict(pd.DataFrame([pair]))["score"])
    assert_differ(none, stored)
    assert_differ(none, brought)


def test_a_post_is_explained_in_its_own_words(tagger, clients, runs, cli, tmp_path):
    text = "W1, w2 <b>SOUP</b>\x1b w3!"
    why = tagger.explain(text=text)
    assert "".join(each["word"] for each in why["words"]) == text
    assert max(why["words"], key=lambda each: each["effect"])["word"].startswith("SOUP")
    assert why["label"] == "food"
    assert clients["tagger"].explain(text=text, label="sea")["score"] < why["score"]
    assert json.loads(cli("explain", runs["tagger"], "--text", text, "--json").stdout) == why
    result = cli("explain", runs["tagger"], "--text", text, "--plot", tmp_path / "why.png")
    assert result.stdout.startswith("food scores")
    assert "\x1b" not in result.stdout
    assert (tmp_path / "why.png").exists()
    assert ta.plots.words(why).axes[0].get_yticklabels()[0].get_text().startswith("SOUP")


def test_a_rating_is_explained_by_other_reviews(rater, clients, runs, reviews, cli):
    own = reviews.iloc[0]
    pair = {"user": own["user_id"], "item": own["item_id"]}
    why, training = rater.explain(**pair), reviews[1:800]
    assert why["title"] == f"No. {own['item_id']}"
    for side in pair:
        others, found = training[training[f"{side}_id"] == pair[side]], why[f"{side}_reviews"]
        texts = ["".join(each["word"] for each in review["words"]) for review in found]
        assert texts == others["text"].tolist()
        assert [review["rating"] for review in found] == others["rating"].tolist()
        assert sum(review["attention"] for review in found) == pytest.approx(1)
    assert clients["rater"].explain(**pair)["score"] == pytest.approx(why["score"])
    printed = cli("explain", runs["rater"], "--user", pair["user"], "--item", pair["item"]).stdout
    assert others["text"].iloc[0] in printed
    assert len(ta.plots.of(why).axes) == 2


def test_runs_measure_faithfulness_and_name_no_user(tagger, runs, reviews):
    trust = tagger.metrics["faithfulness"]
    assert trust["most_attended_deleted"] > trust["random_deleted"]
    examples = (runs["rater"] / "examples.json").read_text()
    assert not any(f'"{user}"' in examples for user in reviews["user_id"])
    assert "Most attended words deleted" in (runs["rater"] / "report.html").read_text()


@pytest.mark.parametrize(
    ("name", "ask", "message"),
    [
        ("tagger", lambda x: x.explain(), "needs the text"),
        ("tagger", lambda x: x.explain(text="a", label="soup"), "does not know that label"),
        ("tagger", lambda x: x.explain(text=["a"]), "must be one text"),
        ("tagger", lambda x: x.explain(txet="a"), "Did you mean 'text'"),
        ("tagger", lambda x: x.predict(pd.DataFrame({"body": ["a"]})), "no column 'text'"),
        ("rater", lambda x: x.explain(item=1), "needs the user"),
        ("rater", lambda x: x.explain(user=1, item=1, item_reviews="good"), "must be a list"),
        ("rater", lambda x: x.explain(user=1, item=1, history=[2]), "no history"),
        ("rater", lambda x: x.recommend(user=1), "Use predict"),
    ],
)
def test_a_bad_request_gets_one_message(name, ask, message, clients, request):
    for asked in (request.getfixturevalue(name), clients[name]):
        with pytest.raises((ta.InputError, ServingError), match=message):
            ask(asked)


def test_a_text_of_any_length_is_cut_as_in_training(tagger, clients):
    long, cut = clients["tagger"].predict([{"text": "wave " * n + "soup"} for n in (10**6, 16)])
    assert long == cut


def test_compare_judges_a_text_model(posts, tmp_path):
    settings = {"seeds": 1, "epochs": 1, "text_length": 12}
    comparison = ta.compare(posts, models=["ac-bilstm"], out=tmp_path, **settings)
    names = ["ac-bilstm", "ac-bilstm:attention=none", "frequency", "tf_idf"]
    assert comparison.table.index.tolist() == names
    assert np.isfinite(comparison.table.loc["ac-bilstm", ["gain_low", "latency_ms"]].tolist()).all()
    assert "60 test rows" in comparison.report.read_text()
