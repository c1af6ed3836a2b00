"""What reaches the terminal: results on standard output, progress and errors on standard error."""

import faulthandler
import logging
import os
import sys
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import click

from tfattnrec.errors import InputError, TrainingError
from tfattnrec.explained import is_named_list, note_on_signs


class Commands(click.Group):
    """A user's mistake gives one message and status 2. A failure of the work gives status 1."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (InputError, TrainingError, OSError) as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(1 if isinstance(error, TrainingError) else 2)


def set_up_progress(verbose: bool) -> None:
    """Show our own progress, and the logs of TensorFlow, TFX and Beam only if asked."""
    # Google's libraries otherwise look for a cloud metadata server.
    os.environ.setdefault("NO_GCE_CHECK", "true")
    if not verbose:
        _silence_libraries()
    logger = logging.getLogger("tfattnrec")
    logger.handlers, logger.propagate = [logging.StreamHandler(sys.stderr)], False
    logger.setLevel(logging.INFO)


def _silence_libraries() -> None:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    warnings.simplefilter("ignore")
    for name in ("tensorflow", "absl"):
        logging.getLogger(name).addFilter(lambda record: False)
    logging.getLogger().addHandler(logging.NullHandler())
    if sys.stderr is sys.__stderr__:
        # Native code writes to descriptor 2 whatever it is told, so Python moves to another one.
        sys.stderr = open(os.dup(2), "w", buffering=1, errors="backslashreplace")  # noqa: SIM115
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        faulthandler.enable(sys.stderr)


def echo_table(rows: Sequence[Sequence[str]], text_columns: int = 1) -> None:
    """Text to the left and figures to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (
            cell.ljust(width) if place < text_columns else cell.rjust(width)
            for place, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        click.echo("  ".join(cells).rstrip())


def echo_metrics(model: str, metrics: dict[str, Any]) -> None:
    """The model's test metrics above those of the baselines."""
    results = {model: metrics["test"]}
    results |= {f"{name} (baseline)": values for name, values in metrics["baselines"].items()}
    echo_figures("test part", results)


def echo_figures(title: str, rows: Mapping[str, Mapping[str, float | None]]) -> None:
    header = [title, *next(iter(rows.values()))]
    echo_table([header, *([name, *map(_figure, values.values())] for name, values in rows.items())])


def echo_explanation(explanation: Mapping[str, Any]) -> None:
    """Each level as a table, without the lists that only `--json` has room for."""
    click.echo(f"{_label(explanation)} scores {explanation['score']:.4f}.")
    if regions := explanation.get("regions"):
        click.echo(f"The picture's regions have the weights {', '.join(map(_figure, regions))}.")
    if "long_term_share" in explanation:
        click.echo(f"Long-term interests have a share of {explanation['long_term_share']:.0%}.")
    if "own_attention" in explanation:
        click.echo(
            f"The user's own interests have {explanation['own_attention']:.0%} of the attention."
        )
    pairs = explanation.get("pairs", [])
    levels = {
        **{
            kind.replace("_", " "): rows
            for kind, rows in explanation.items()
            if is_named_list(rows)
        },
        "event": explanation.get("events", []),
        "word": explanation.get("words", []),
        "the user's review": explanation.get("user_reviews", []),
        "review of the item": explanation.get("item_reviews", []),
        "item above": explanation.get("above", []),
        "field": explanation.get("fields", []),
        "pair": sorted(pairs, key=lambda pair: -abs(pair.get("term", pair.get("attention")))),
    }
    for title, rows in levels.items():
        shown = [key for row in rows for key, x in row.items() if isinstance(x, int | float)]
        if columns := [key for key in dict.fromkeys(shown) if key != "time"]:
            click.echo()
            if title == "field" and (base := explanation.get("base_term")) is not None:
                click.echo(f"The logit is {base:+.4f} from counting, plus all the terms below.\n")
            cells = [[_label(row), *(_figure(row.get(key)) for key in columns)] for row in rows]
            echo_table([[title, *columns], *cells])
    if note := note_on_signs(explanation):
        click.echo(f"\n{note}")


def _label(row: Mapping[str, Any]) -> str:
    if "words" in row and "score" not in row:
        text = " ".join("".join(each["word"] for each in row["words"]).split())[:60]
    else:
        keys = ("name", "word", "title", "item", "field", "fields")
        name = row["label"] if "labels" in row else next(row[key] for key in keys if key in row)
        text = name.strip() if isinstance(name, str) else " x ".join(name)
    return printable(text)


def printable(text: str) -> str:
    """A terminal would obey the control characters in a user's text."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def _figure(value: float | None) -> str:
    return "-" if value is None else f"{value:,}" if isinstance(value, int) else f"{value:.4f}"
