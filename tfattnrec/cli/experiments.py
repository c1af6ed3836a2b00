"""The commands that train many models: `compare` and `tune`."""

from typing import Any

import click

from tfattnrec.cli.console import echo_table
from tfattnrec.cli.options import assigned, model_option, to_config, training_options

_out = click.option(
    "--out", required=True, metavar="DIR", help="The folder to write, or to resume from."
)
_metric = click.option(
    "--metric", metavar="NAME", help="What decides.  [default: the task's headline, such as auc]"
)


@click.command()
@click.option(
    "--models",
    required=True,
    multiple=True,
    metavar="A,B,C",
    help="Names, which may have options, as in din,din:attention=dot. Repeatable.",
)
@_out
@click.option("--seeds", default=3, show_default=True, help="How often each model is trained.")
@_metric
@click.option("--confidence", default=0.95, show_default=True, help="The level of the intervals.")
@click.option("--twins/--no-twins", default=True, help="Add each model's twin without attention.")
@training_options
def compare(
    models: tuple[str, ...],
    out: str,
    seeds: int,
    metric: str,
    confidence: float,
    twins: bool,
    **flags: Any,
) -> None:
    """Find out whether attention helps on the log DATA.

    Each model is trained beside its twin without attention, and beside the baselines.
    """
    config = to_config(**flags)
    from tfattnrec import experiments

    comparison = experiments.compare(
        models=",".join(models),
        out=out,
        seeds=seeds,
        metric=metric,
        confidence=confidence,
        twins=twins,
        config=config,
    )
    _echo_results(comparison.results)
    click.echo(f"\n{comparison}")
    click.echo(f"\nThe best model's run folder is {comparison.run_folder()}", err=True)
    click.echo(f"The report is {comparison.report}", err=True)


def _echo_results(results: dict[str, Any]) -> None:
    entries, metric = results["entries"], results["metric"]

    def name(entry: dict[str, Any]) -> str:
        return entry["name"] + (" (baseline)" if entry["kind"] == "baseline" else "")

    def spread(each: Any, sign: str = "") -> str:
        if each is None or each["low"] is None:
            return figure(each and each["value"], f"{sign}.4f")
        value = each["value"]
        return f"{value:{sign}.4f} ±{max(each['high'] - value, value - each['low']):.4f}"

    def figure(value: float | None, form: str) -> str:
        return "-" if value is None else format(value, form)

    names = list(entries[0]["test"])
    rows = [[name(entry), *(spread(entry["test"].get(key)) for key in names)] for entry in entries]
    echo_table([["test part", *names], *rows])
    click.echo()
    costs = {"training_seconds": ",.0f", "latency_ms": ".1f", "parameters": ","}
    rows = [
        [
            name(entry),
            figure(entry["validation"], ".4f"),
            *(
                spread((entry[key] or {}).get(metric), "+")
                for key in ("against_twin", "against_winner")
            ),
            *(figure(entry[key], form) for key, form in costs.items()),
        ]
        for entry in entries
    ]
    header = [metric, "validation", "less its twin", "less the winner", "training s", "latency ms"]
    echo_table([[*header, "parameters"], *rows])


@click.command()
@model_option
@_out
@click.option("--trials", default=20, show_default=True, help="How many settings to try.")
@click.option(
    "--search",
    multiple=True,
    metavar="KEY=A,B|LOW..HIGH",
    help="What to search, in place of the model's usual space. Repeatable.",
)
@_metric
@training_options
def tune(out: str, trials: int, search: tuple[str, ...], metric: str, **flags: Any) -> None:
    """Search a model's options on the log DATA, and write the best as DIR/config.yaml.

    Only the validation part judges. An option that a flag or the config sets is not searched.
    """
    config = to_config(**flags)
    from tfattnrec import experiments

    space = {key.replace("-", "_"): text for key, text in assigned("--search", search).items()}
    tuning = experiments.tune(out=out, trials=trials, search=space, metric=metric, config=config)
    table = tuning.trials.reset_index()
    echo_table([list(table), *([_cell(x) for x in row] for row in table.astype(object).to_numpy())])
    click.echo(f"\n{tuning}")
    click.echo(
        f"\nTrain and test it with: tfattnrec train --config {tuning.path} --out RUN", err=True
    )


def _cell(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)
