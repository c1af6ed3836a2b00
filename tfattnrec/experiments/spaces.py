"""What a search may try for each setting, and what it tries next."""

import typing
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import optuna
from optuna import distributions, samplers

from tfattnrec.config import TRAINING_KEYS, Config, parse_value
from tfattnrec.errors import InputError, suggest
from tfattnrec.models.configured import model_class, resolved

RANDOM_TRIALS = 6
"""Before the search starts to learn from its results."""
_ATTEMPTS = 200


class Choices(NamedTuple):
    values: Sequence[Any]

    def distribution(self) -> distributions.BaseDistribution:
        """Over places, since Optuna takes no lists as values."""
        return distributions.CategoricalDistribution(range(len(self.values)))

    def drawn(self, value: Any) -> Any:
        return self.values.index(value) if value in self.values else None

    def value(self, drawn: Any) -> Any:
        return self.values[drawn]

    def __str__(self) -> str:
        return ", ".join(map(str, self.values))


class Range(NamedTuple):
    low: float
    high: float

    def distribution(self) -> distributions.BaseDistribution:
        log = 0 < 10 * self.low <= self.high
        if isinstance(self.low, int):
            return distributions.IntDistribution(self.low, int(self.high), log)
        return distributions.FloatDistribution(self.low, self.high, log)

    def drawn(self, value: Any) -> Any:
        return value if value is not None and self.low <= value <= self.high else None

    def value(self, drawn: Any) -> Any:
        """With two digits, for a config that people can read."""
        rounded = drawn if isinstance(drawn, int) else float(f"{drawn:.2g}")
        return min(max(rounded, self.low), self.high)

    def __str__(self) -> str:
        return f"{self.low:g} to {self.high:g}"


Space = dict[str, Choices | Range]


def space_of(config: Config, search: Mapping[str, Any] | None) -> Space:
    """What `search` says, or else the usual space around all that the config leaves open."""
    if search:
        return {key: _parsed(config, key, values) for key, values in search.items()}
    fixed = {*config.options, *(key for key in TRAINING_KEYS if getattr(config, key))}
    space = {key: each for key, each in _usual(config).items() if key not in fixed}
    if not space:
        raise InputError("The config sets all that is usually searched. Name some with --search.")
    return space


def settings_of(config: Config, keys: Iterable[str]) -> dict[str, Any]:
    """As they take effect, and in the form of JSON."""
    values = config.model_dump(mode="json") | resolved(config).options
    values["learning_rate"] = config.learning_rate or model_class(config).learning_rate
    return {key: values[key] for key in keys}


def next_settings(
    space: Space, tried: Sequence[tuple[dict[str, Any], float]], seed: int
) -> dict[str, Any] | None:
    """From all settings so far and their merits, new ones, or None if none are left.

    They depend on nothing else, so a resumed search goes the way of an unbroken one.
    """
    over = {key: each.distribution() for key, each in space.items()}
    known = []
    for settings, merit in tried:
        drawn = {key: each.drawn(settings[key]) for key, each in space.items()}
        if None not in drawn.values():
            known.append(optuna.trial.create_trial(params=drawn, distributions=over, value=merit))
    for attempt in range(_ATTEMPTS):
        own_seed = (seed + len(tried) * _ATTEMPTS + attempt) % 2**32
        # What looks best may have been tried, and then chance takes over.
        sampler = samplers.TPESampler(
            n_startup_trials=len(known) + 1 if attempt else RANDOM_TRIALS, seed=own_seed
        )
        with _quiet_optuna():
            study = optuna.create_study(sampler=sampler, direction="maximize")
        study.add_trials(known)
        settings = {key: space[key].value(x) for key, x in study.ask(over).params.items()}
        if all(settings != earlier for earlier, _ in tried):
            return settings
    return None


def _usual(config: Config) -> Space:
    """An option has one name in all models, so this suits any that have it."""
    fields = model_class(config).Options.model_fields
    now = settings_of(config, ["learning_rate", *fields])
    penalty, factors = now["regularization"] or 0.001, (0.5, 1, 2)
    scorers = typing.get_args(fields["attention"].annotation) if "attention" in fields else ()
    choices: dict[str, list[Any]] = {
        "embedding_dim": [max(int(factor * now["embedding_dim"]), 1) for factor in factors],
        "regularization": [0.0, *(float(f"{penalty * x:.2g}") for x in (0.1, 1, 10))],
        "hidden_units": [[int(x * n) for n in now.get("hidden_units", ())] for x in factors],
        "attention": [name for name in scorers if name != "none"],
        "heads": [1, 2, 4, 8],
    }
    space: Space = {
        "learning_rate": Range(now["learning_rate"] / 5, now["learning_rate"] * 5),
        "id_dropout": Range(0.0, 0.3),
        "dropout": Range(0.0, 0.5),
        **{key: Choices(values) for key, values in choices.items() if len(values) > 1},
    }
    return {key: each for key, each in space.items() if key in now}


def _parsed(config: Config, key: str, given: Any) -> Choices | Range:
    searchable = [*TRAINING_KEYS, *model_class(config).Options.model_fields]
    if key not in searchable:
        raise InputError(
            f"{key!r} cannot be searched for {config.model}. {suggest(key, searchable)}"
        )

    def checked(values: Iterable[Any]) -> list[Any]:
        return [settings_of(config.updated({key: each}), [key])[key] for each in values]

    if isinstance(given, str) and ".." in given:
        low, high = checked(map(parse_value, given.split("..", 1)))
        if not (type(low) is type(high) and type(low) in (int, float) and low < high):
            raise InputError(f"A range goes from a lower number to a higher, unlike {key}={given}.")
        return Range(low, high)
    values = parse_value(f"[{given}]") if isinstance(given, str) else given
    if not isinstance(values, Iterable) or not (values := checked(values)):
        raise InputError(f"Give {key} a list of values or a range such as 1..4, not {given!r}.")
    return Choices(values)


@contextmanager
def _quiet_optuna() -> Iterator[None]:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(verbosity)
