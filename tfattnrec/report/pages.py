"""Results to whole pages, through the templates."""

import dataclasses
import functools
import json
from typing import Any

import jinja2
from markupsafe import Markup
from matplotlib.colors import to_hex

from tfattnrec.plots import style, text
from tfattnrec.plots.history import history
from tfattnrec.plots.influences import named
from tfattnrec.report import examples, glossary
from tfattnrec.report.comparison import Standings
from tfattnrec.report.run import Findings, Run, deletion_ratio
from tfattnrec.report.scales import Scale


def run_report(run: Run) -> str:
    """The whole of a run's report.html."""
    return _render("run.html", run)


def comparison_report(comparison: dict[str, Any], best: Run) -> str:
    """The whole of a comparison's report.html, which ends with the sections of its `best` run."""
    comparison = _plain(comparison)
    return _render("comparison.html", best, comparison=comparison, standings=Standings(comparison))


def _render(template: str, run: Run, **more: Any) -> str:
    run = dataclasses.replace(run, metrics=_plain(run.metrics), examples=_plain(run.examples))
    return _templates().get_template(template).render(run=run, found=Findings(run.metrics), **more)


def _plain(results: dict[str, Any]) -> dict[str, Any]:
    """As JSON would give them back, with None for NaN and infinity."""
    return json.loads(json.dumps(results, default=float), parse_constant=lambda _: None)


def _printable(value: Any) -> Any:
    is_raw_text = isinstance(value, str) and not isinstance(value, Markup)
    return text.printable(value) if is_raw_text else value


@functools.cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("tfattnrec.report"),
        autoescape=True,
        finalize=_printable,
        undefined=jinja2.StrictUndefined,
        lstrip_blocks=True,
    )
    formats = (text.counted, text.decimals, text.duration, text.name_of, text.number, text.percent)
    templates.filters |= {each.__name__: each for each in (*formats, glossary.tone, to_hex)}
    templates.globals |= {
        "BASELINES": glossary.BASELINES,
        "Metric": glossary.Metric,
        "Scale": Scale,
        "deletion_ratio": deletion_ratio,
        "examples": examples,
        "history": history,
        "named": named,
        "palette": style,
    }
    return templates
