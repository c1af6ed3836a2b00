"""The reports, as a real browser shows them."""

import dataclasses
import itertools
import json
import shutil
from pathlib import Path

import matplotlib.style
import pytest
from playwright.sync_api import sync_playwright

from tfattnrec.report import Run, comparison_report, run_report

from . import made_up

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
MARKUP = [
    "<script>console.error(1)</script>",
    "</svg></style></title></pre><hr>",
    "\"'><img src=x onerror=console.error(2)>",
    "{{7*7}}",
    "$x^$",
    "&lt;" + "W" * 200,
]
STORED = Path(__file__).parents[1] / "stored" / "version-1-models"


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium on PATH (apt install chromium)")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS)


@pytest.fixture(scope="module")
def show(browser, tmp_path_factory):
    """Opens a report from a file, and checks that it asks for nothing and logs nothing."""
    page, noise = browser.new_page(offline=True), []
    page.on("request", lambda request: noise.append(request.url))
    page.on("console", lambda message: noise.append(message.text))
    page.on("pageerror", lambda error: noise.append(error.message))

    def show(html):
        path = tmp_path_factory.mktemp("page") / "report.html"
        path.write_text(html, encoding="utf-8")
        noise.clear()
        page.set_viewport_size({"width": 1200, "height": 900})
        page.goto(path.as_uri())
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        assert noise == [path.as_uri()]
        return page

    return show


@pytest.fixture(scope="module")
def pages():
    def marked_up(text):
        baselines = {text[1]: made_up.RANKING}
        run = made_up.run(model=text[0], titles=text, baselines=baselines, best_baseline=text[1])
        for event in run.examples["explained"][0]["events"]:
            event["item"] = event.pop("title")
        return run_report(run), comparison_report(made_up.comparison(text), run)

    lists = made_up.run(made_up.LISTS, epochs=1)
    return {
        "run": run_report(made_up.run()),
        "comparison": comparison_report(made_up.comparison(), bare()),
        "lists": comparison_report(made_up.comparison(figures=made_up.LISTS, seeds=1), lists),
        **dict(zip(["marked-up run", "marked-up comparison"], marked_up(MARKUP), strict=True)),
    }


def bare(**metrics):
    """A run with no charts to draw."""
    return Run("din", "model: din\n", metrics, {})


def text(page, selector):
    return " ".join(" ".join(page.locator(selector).all_inner_texts()).split())


def boxes(page, selector):
    return page.locator(selector).evaluate_all("all => all.map(e => e.getBoundingClientRect())")


@pytest.mark.parametrize(
    "name", ["run", "comparison", "lists", "marked-up run", "marked-up comparison"]
)
def test_a_page_fits_a_desktop_a_tablet_and_a_phone(show, pages, name):
    page = show(pages[name])
    for width in (1200, 768, 390):
        page.set_viewport_size({"width": width, "height": 900})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        spilling = "all => all.filter(e => e.scrollWidth > e.clientWidth + 1).map(e => e.innerText)"
        assert page.locator(".card, td").evaluate_all(spilling) == [], width
    ids = page.locator("[id]").evaluate_all("all => all.map(each => each.id)")
    assert len(ids) == len(set(ids))
    assert len(pages[name].encode()) < 500_000


@pytest.mark.parametrize(
    ("name", "places"),
    [
        ("marked-up run", [".event", ".weights th > bdi", ".heat thead", ".heat tbody", "pre"]),
        ("marked-up comparison", [".lead", ".verdict", ".forest", "#metrics", "#cost"]),
    ],
)
def test_markup_in_ids_titles_and_names_stays_text(show, pages, name, places):
    page = show(pages[name])
    assert page.locator("script, img, hr, [onerror], [src]").count() == 0
    assert page.locator("head > style").count() == page.locator("head > title").count() == 1
    for place in places:
        shown = text(page, place)
        assert [each for each in MARKUP if each not in shown] == [], place
    assert MARKUP[0] in text(page, "h1, .part h2")


def test_the_policy_would_stop_a_script_that_got_in(browser, pages):
    page = browser.new_page(offline=True)
    page.set_content(
        pages["run"].replace("<main>", "<script>document.title = 'ran'</script><main>")
    )
    assert page.title() == "din: training report"


def test_text_that_utf_8_cannot_hold_is_replaced(show):
    page = show(run_report(dataclasses.replace(bare(), model="a\ud800\x00\u202eb")))
    assert text(page, "h1") == "a\ufffd\ufffd\ufffdb"


def test_a_run_has_every_section_and_charts_whose_text_is_text(show, pages):
    page = show(pages["run"])
    sections = page.locator("section").evaluate_all("all => all.map(each => each.id)")
    assert " ".join(sections) == (
        "baselines learning calibration slices faithfulness examples config"
    )
    assert page.locator("svg[role=img][aria-label]").count() == page.locator("svg").count() == 4
    assert "Kept epoch" in page.locator("#learning svg text").all_text_contents()
    assert "kept the model of epoch 4, which had the best log loss" in text(page, "#learning")
    assert "2.6 times" in text(page, "#faithfulness")
    assert "8 of 40 events" in text(page, "#examples")
    assert "no earlier events" in text(page, "#examples")
    assert "not click probabilities" not in text(page, "#calibration")


def test_bars_are_as_long_as_their_figures_are_above_chance(show):
    run = bare(test={"auc": 0.9}, baselines={"a": {"auc": 0.6}, "b": {"auc": 0.45}})
    model, above, below = boxes(show(run_report(run)), "#baselines .fill")
    assert above["width"] / model["width"] == pytest.approx(1 / 4, abs=0.002)
    assert below["width"] / model["width"] == pytest.approx(1 / 8, abs=0.002)
    assert below["right"] == pytest.approx(model["left"], abs=1)


@pytest.mark.parametrize(
    ("test", "said"),
    [
        ({"auc": 0.8, "log_loss": 0.4}, "model beats the best simple baseline"),
        ({"auc": 0.8, "log_loss": 0.6}, "for counting. But a baseline does better on log loss."),
        ({"auc": 0.65}, "A simple baseline beats the model."),
        ({"auc": 0.70001}, "level with"),
        ({"auc": float("nan")}, "gives no AUC"),
        ({"rmse": 0.9}, "RMSE is 0.9000, against 1.0000 for item_rate."),
        ({"rmse": 1.1}, "A simple baseline beats the model."),
    ],
)
def test_the_opening_sentence_follows_the_figures(show, test, said):
    baselines = {
        "item_rate": {"auc": 0.6, "log_loss": 0.5, "rmse": 1.0},
        "counting": {"auc": 0.7, "log_loss": 0.7, "rmse": 1.2},
    }
    assert said in text(show(run_report(bare(test=test, baselines=baselines))), ".lead")


def test_calibration_fits_rare_clicks_and_warns_of_sampled_negatives(show):
    bins = made_up.run(rate=0.004).metrics["calibration"]
    page = show(run_report(bare(calibration=bins, data=made_up.DATA | {"sampled_negatives": 4})))
    assert "0.4%" in page.locator("svg text").all_text_contents()
    assert "predicts 0.440%" in text(page, "#calibration")
    assert "not click probabilities" in text(page, "#calibration")


def test_negative_weights_get_a_word_on_their_sign(show):
    run = made_up.run()
    assert "sign round" not in text(show(run_report(run)), "#examples")
    run.examples["explained"][0]["events"][0]["attention"] = -0.4
    assert "sign round" in text(show(run_report(run)), "#examples")


def words(weights):
    texts = itertools.cycle([*MARKUP, "W" * 300, "峰"])
    return [{"word": next(texts), "attention": x, "effect": x - 0.2} for x in weights]


def test_highlighted_text_stays_text_and_is_darker_where_attention_is(show):
    weights = [0.1, 0.5, *[0.05] * 8]
    post = {"label": MARKUP[0], "score": 0.4, "truth": MARKUP[1], "words": words(weights)}
    review = {"rating": 4.0, "attention": 1.0, "effect": 0.1, "words": words(weights)}
    rating = {"item": MARKUP[0], "score": 4.2, "truth": 5.0, "user_reviews": [review]}
    for example in (post, rating | {"item_reviews": []}):
        page = show(run_report(dataclasses.replace(bare(), examples={"texts": [example]})))
        marks = page.locator("#texts mark")
        assert marks.all_text_contents() == [each["word"] for each in words(weights)]
        opacities = [int(mark.get_attribute("style")[-2:], 16) for mark in marks.all()]
        assert opacities[1] > opacities[0] > opacities[2] == 0
        page.set_viewport_size({"width": 360, "height": 900})
        assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_run_stored_before_reports_existed_gets_one(show):
    metrics = json.loads((STORED / "acf" / "metrics.json").read_text())
    page = show(run_report(bare(**metrics)))
    assert "NDCG at 20 is 0.3403, against 0.3294 for co_occurrence" in text(page, ".lead")
    assert page.locator("#learning svg").count() == 2


def test_a_run_whose_figures_are_all_missing_still_gets_a_report(show):
    run = made_up.run()
    metrics, examples = (
        json.loads(json.dumps(each), parse_float=lambda _: None)
        for each in (run.metrics, run.examples)
    )
    shown = text(show(run_report(Run("din", "", metrics, examples))), "body")
    assert "n/a" in shown
    assert "None" not in shown


def test_the_same_results_give_the_same_bytes_under_any_settings(pages):
    with matplotlib.style.context("dark_background"):
        assert run_report(made_up.run()) == pages["run"]


def test_a_comparison_opens_with_its_verdicts(show, pages):
    page = show(pages["comparison"])
    assert text(page, ".lead") == (
        "Attention helps din and din:attention=dot. Attention hurts bst. Attention makes no "
        "measurable difference to dien. The winner on the validation data is din. Its AUC on the "
        "test data is 0.7400."
    )
    assert "0.7400 0.7370 to 0.7430" in text(page, "#metrics")
    assert "95 s 4.20 ms 1.70 MB 412,345" in text(page, "#cost")
    assert "3 seeds" in text(page, "#method")
    assert "luck of training is not counted" in text(show(pages["lists"]), "#method")


def test_the_forest_plot_puts_each_interval_on_its_side_of_zero(show, pages):
    forest = ".forest:first-of-type"
    page = show(pages["comparison"])
    zero = boxes(page, f"{forest} .axis")[0]["left"]
    helps, level, hurts, _ = boxes(page, f"{forest} .interval")
    assert hurts["right"] < zero < helps["left"]
    assert level["left"] < zero < level["right"]
    assert (helps["right"] - zero) / (helps["left"] - zero) == pytest.approx(2, abs=0.01)


def test_a_lower_loss_counts_as_better_in_a_comparison(show):
    page = show(comparison_report(made_up.comparison(["din"], {"log_loss": 0.5}), bare()))
    assert text(page, ".forest:first-of-type .figure .good") == "\N{MINUS SIGN}0.0060"
    assert "Left of zero is better" in text(page, ".forest")


def test_a_comparison_says_when_a_baseline_wins_and_copes_with_missing_figures(show):
    comparison = made_up.comparison(["fm"]) | {"winner": "counting"}
    for entry in comparison["entries"]:
        entry |= {"verdict": None, "against_twin": None, "validation": None, "latency_ms": None}
        entry["test"]["gauc"] = None
    page = show(comparison_report(comparison, bare()))
    assert text(page, "h1") == "Which model is best?"
    assert "no trained model beats the simple baseline counting" in text(page, ".lead")
    assert "n/a" in text(page, "#metrics")
