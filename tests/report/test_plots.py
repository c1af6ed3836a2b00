import io
import warnings
from xml.etree import ElementTree

import matplotlib
import matplotlib.style
import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_hex
from matplotlib.text import Text
from PIL import Image

from tfattnrec import InputError, plots
from tfattnrec.plots.style import BLUE, RED

from . import made_up

NOW = made_up.NOW
AWKWARD = ["$x^$ \\frac", "_hidden", "a\x00b\nc\ud800", "W" * 999, "🎬 千尋", "שלום", "</svg>"]


def explained(*events, **more):
    return {"item": "x", "score": 0.5, "events": list(events), **more}


def event(item, attention=0.5, effect=0.1, **more):
    return {"item": item, "attention": attention, "effect": effect, **more}


def bars(plot):
    return {axes.get_label(): axes.containers[0] for axes in plot.axes if axes.containers}


def widths(plot):
    return {key: [bar.get_width() for bar in each] for key, each in bars(plot).items()}


def rows(plot):
    return [text.get_text() for text in plot.axes[0].get_yticklabels()]


def columns(plot):
    return [text.get_text() for text in plot.axes[0].get_xticklabels()]


def words(plot):
    return [text.get_text() for text in plot.findobj(Text)]


def cells(plot):
    return plot.axes[0].images[0].get_array().filled(np.nan)


def pixels(plot):
    picture = io.BytesIO()
    plot.savefig(picture, dpi=40)
    return np.asarray(Image.open(picture))


def test_a_timeline_has_each_events_name_age_attention_and_effect():
    plot = plots.timeline(
        explained(
            event("a", 0.7, 0.2, title="Heat", time=NOW - 3 * 86_400, label=1),
            event("b", -0.1, -0.05, time=NOW - 600, label=0),
            time=NOW,
        )
    )
    assert rows(plot) == ["Heat", "b"]
    assert widths(plot) == {"attention": [0.7, -0.1], "effect": [0.2, -0.05]}
    assert {"3 d ago", "10 min ago", "+0.20", "Why x scores 0.500"} <= set(words(plot))
    click, non_click = bars(plot)["effect"]
    assert (to_hex(click.get_facecolor()), to_hex(non_click.get_facecolor())) == (BLUE, "#ffffff")
    assert to_hex(non_click.get_edgecolor()) == RED


def test_a_timeline_needs_neither_attention_nor_times_nor_events():
    plot = plots.timeline(explained(event("a", None, 0.2), event("b", None, None)))
    assert widths(plot) == {"effect": [0.2, 0]}
    assert {"2 back", "newest", "n/a"} <= set(words(plot))
    assert "history is empty" in " ".join(words(plots.timeline(explained())))


def test_rounding_errors_are_not_drawn_as_effects():
    assert widths(plots.timeline(explained(event("a", effect=-6e-8))))["effect"] == [0]


def test_a_session_is_one_band_across_the_non_clicks_inside_it():
    events = [event(str(place), session=session) for place, session in enumerate([1, None, 1, 2])]
    sessions = [{"session": 1, "attention": 0.75}, {"session": 2, "attention": 0.25}]
    panel = plots.timeline(explained(*events, sessions=sessions)).axes[-1]
    names = [text.get_text() for text in panel.get_yticklabels()]
    assert dict(zip(names, panel.get_yticks(), strict=True)) == {
        "Session 1: 0.75": 1,
        "Session 2: 0.25": 3,
    }


def test_a_long_history_shows_the_events_that_matter_most_and_says_so():
    events = [event(str(place), 0.001, 0.0001) for place in range(1000)]
    events[700]["attention"], events[3]["effect"] = 0.3, -0.02
    plot = plots.timeline(explained(*events), limit=3)
    assert rows(plot) == ["3", "700", "999"]
    assert "3 of 1,000 events" in " ".join(words(plot))
    whole, marked = (lines.get_segments() for lines in plot.axes[-1].collections)
    assert len(whole) == 1000
    assert [tuple(top) for _, top in marked] == [(997, 0.001), (300, 0.3), (1, 0.001)]


def test_a_cut_history_is_not_filled_up_with_events_of_no_weight():
    unread = [event(str(place), 0, 0) for place in range(5)]
    assert rows(plots.timeline(explained(event("a"), *unread), limit=3)) == ["a"]


def test_a_heat_map_has_candidates_as_rows_and_events_as_columns():
    first = explained(event("a", 0.9, 0.3), event("b", 0, 0), event("c", 0.1, -0.1, label=0))
    second = explained(event("a", 0.2, 0.0), event("b", 0, 0), event("c", 0.8, 0.05), item="y")
    plot = plots.heat_map([first, second])
    assert (rows(plot), columns(plot)) == (["x", "y"], ["a", "b", "○ c"])
    np.testing.assert_equal(cells(plot), [[0.9, 0, 0.1], [0.2, 0, 0.8]])

    plot = plots.heat_map(iter([first, second]), "effect", limit=2)
    np.testing.assert_equal(cells(plot), [[0.3, -0.1], [0, 0.05]])
    assert plot.axes[0].images[0].get_clim() == (-0.3, 0.3)


def test_heads_and_components_are_columns():
    events = [event("a", heads=[0.1, 0.2], components=[0.4, 0.6]), event("b", heads=[0.9, 0.8])]
    np.testing.assert_equal(cells(plots.heads(explained(*events))), [[0.1, 0.2], [0.9, 0.8]])
    plot = plots.heads(explained(*events), "components")
    np.testing.assert_equal(cells(plot), [[0.4, 0.6], [np.nan, np.nan]])


def test_field_pairs_fill_both_sides_of_a_matrix():
    terms = {"ab": 0.5, "ac": -0.01, "bc": 0.02}
    pairs = [{"fields": list(fields), "term": term} for fields, term in terms.items()]
    plot, nan = plots.field_pairs(explained(pairs=pairs)), np.nan
    assert rows(plot) == columns(plot) == ["a", "b", "c"]
    np.testing.assert_equal(cells(plot), [[nan, 0.5, -0.01], [0.5, nan, 0.02], [-0.01, 0.02, nan]])
    assert rows(plots.field_pairs(explained(pairs=pairs), limit=2)) == ["a", "b"]


def test_of_picks_field_pairs_or_the_timeline():
    pairs = [{"fields": ["a", "b"], "attention": 1.0, "term": -2.0}]
    assert cells(plots.of(explained(event("a"), pairs=pairs)))[0, 1] == -2
    assert cells(plots.field_pairs(explained(pairs=pairs), "attention"))[0, 1] == 1
    assert widths(plots.of(explained(event("a"))))["attention"] == [0.5]


@pytest.mark.parametrize("form", ["path", "image", "array"])
def test_regions_veil_an_image_row_by_row(form, tmp_path):
    array = np.random.default_rng(0).integers(256, size=(20, 30, 3), dtype=np.uint8)
    Image.fromarray(array).save(tmp_path / "a.png")
    image = {"path": tmp_path / "a.png", "image": Image.fromarray(array), "array": array}[form]
    plot = plots.regions(event("a", components=[0, 0.5, 0.25, 0, 0, 0.25]), image, (2, 3))
    picture, veil = plot.axes[0].images
    np.testing.assert_equal(np.asarray(picture.get_array()), array)
    np.testing.assert_allclose(veil.get_array()[..., 3], [[0.75, 0, 0.375], [0.75, 0.75, 0.375]])
    assert list(veil.get_extent()) == list(picture.get_extent())


def test_a_square_count_of_regions_needs_no_grid():
    plot = plots.regions(event("a", components=[0.1, 0.2, 0.3, 0.4]), np.zeros((8, 8)))
    places = {text.get_text(): text.get_position() for text in plot.axes[0].texts}
    assert places == {"10%": (2, 2), "20%": (6, 2), "30%": (2, 6), "40%": (6, 6)}


def test_long_term_shares_are_points_with_a_mean_on_a_log_axis():
    points = [(0, 0.1)] * 4 + [(1, 0.6)] + [(1000, 0.8)] * 5 + [(None, 0.5)]
    plot = plots.long_term_share(
        {"seconds_since_click": s, "long_term_share": v} for s, v in points
    )
    axes = plot.axes[0]
    assert axes.get_xscale() == "log"
    assert len(axes.collections[0].get_offsets()) == 10
    np.testing.assert_allclose(axes.lines[0].get_xydata(), [[1, 0.2], [1000, 0.8]])
    assert "1 request." in " ".join(words(plot))


SQUARE, BLANK = event("a", components=[0.25] * 4), np.zeros((4, 4))


@pytest.mark.parametrize(
    ("plot", "arguments", "message"),
    [
        (plots.of, [[explained()]], "Expected an explanation"),
        (plots.timeline, [explained(event("a")), 0], "limit must be at least 1"),
        (plots.heat_map, [[]], "one or more explanations"),
        (plots.heat_map, [[explained(event("a")), explained(event("b"))]], "same history"),
        (plots.heat_map, [[explained()]], "no events"),
        (plots.heat_map, [[explained(event("a", None))]], "no 'attention'.*Choose from: effect"),
        (plots.heads, [explained(event("a"))], "no 'heads'"),
        (plots.field_pairs, [explained(event("a"))], "no field pairs"),
        (plots.field_pairs, [made_up.with_pairs(explained()), "terms"], "Did you mean 'term'"),
        (plots.regions, [explained(SQUARE), BLANK], "has 'components'"),
        (plots.regions, [event("a", components=[0.5, 0.5]), BLANK], r"\(rows, columns\)"),
        (plots.regions, [SQUARE, BLANK, (3, 2)], "4 regions"),
        (plots.regions, [SQUARE, "https://example.invalid/a.png"], "not a local file"),
        (plots.regions, [SQUARE, __file__], "Cannot read the image"),
        (plots.regions, [SQUARE, np.zeros(4)], "has the shape"),
        (plots.regions, [SQUARE, np.zeros((4, 4, 7))], "Cannot show the image"),
        (plots.long_term_share, [[explained()]], "sli-rec"),
    ],
)
def test_a_plot_without_its_data_says_what_is_missing(plot, arguments, message):
    with pytest.raises(InputError, match=message):
        plot(*arguments)


@pytest.mark.parametrize("draw", [plots.timeline, plots.heat_map, plots.field_pairs])
def test_awkward_titles_stay_text_inside_the_figure(draw):
    explanation = made_up.with_pairs(made_up.explanation(7, 3, AWKWARD, sessions=True), AWKWARD)
    plot, svg = draw(explanation), io.StringIO()
    with warnings.catch_warnings(), matplotlib.rc_context({"svg.fonttype": "none"}):
        warnings.simplefilter("error", UserWarning)
        plot.savefig(svg, format="svg")
    drawn = {text.removeprefix("○ ") for text in ElementTree.fromstring(svg.getvalue()).itertext()}
    assert {"$x^$ \\frac", "_hidden", "a\ufffdb c\ufffd", "🎬 千尋", "שלום", "</svg>"} <= drawn

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        FigureCanvasAgg(plot).draw()
        box = plot.get_tightbbox()
    assert plot.bbox_inches.contains(*box.min)
    assert plot.bbox_inches.contains(*box.max)


def test_the_users_settings_neither_change_a_plot_nor_are_changed():
    explanation = explained(event("$a_$"))
    plain = pixels(plots.timeline(explanation))
    settings = {"text.usetex": True, "font.size": 30, "savefig.facecolor": "black"}
    with matplotlib.style.context(["dark_background", settings]):
        before = matplotlib.rcParams.copy()
        np.testing.assert_equal(pixels(plots.timeline(explanation)), plain)
        assert dict.items(matplotlib.rcParams) == dict.items(before)


NOTEBOOK = """
import io, sys
from IPython.core.interactiveshell import InteractiveShell
from PIL import Image

shell, shown = InteractiveShell.instance(), []
shell.displayhook.write_output_prompt = lambda: None
shell.displayhook.write_format_data = lambda data, metadata: shown.append(data)
shell.display_pub.publish = lambda data, **_: shown.append(data)
shell.enable_gui = lambda gui: None
cell = "plots.of({'item': 'a', 'score': 1, 'events': [{'item': 'b', 'effect': 1}]})"

shell.run_cell("from tfattnrec import plots; " + cell).raise_error()
print([name for name in ("tensorflow", "matplotlib.pyplot") if name in sys.modules])
print([Image.open(io.BytesIO(data["image/png"])).format for data in shown])
shown.clear()
shell.run_cell("%matplotlib inline").raise_error()
shell.run_cell(cell).raise_error()
print(["image/png" in data for data in shown])
"""


def test_a_notebook_shows_a_plot_once_with_or_without_the_inline_backend(python, tmp_path):
    pytest.importorskip("IPython")
    code = f"import os; os.environ['IPYTHONDIR'] = {str(tmp_path)!r}\n{NOTEBOOK}"
    result = python("-c", code)
    assert result.stdout.splitlines() == ["[]", "['PNG']", "[True]"], result.stderr
