"""The columns of a table of texts: the text, what is to be predicted of it, and its domain."""

from collections.abc import Sequence
from typing import NamedTuple

from tfattnrec.config import AUTO, DataConfig, Kind
from tfattnrec.data import cells
from tfattnrec.data.tables import Table
from tfattnrec.errors import InputError, suggest
from tfattnrec.schema import DOMAIN, TARGET, TEXT, Feature


class Target(NamedTuple):
    """What a text task predicts, in the place of a click."""

    column: str
    """The default of `label`."""
    kind: Kind
    text_length: int
    """The default of that setting."""

    @property
    def is_of_posts(self) -> bool:
        """Whether it is read from a row's own text. A review's would give its rating away."""
        return self.kind != "numeric"

    def column_in(self, config: DataConfig) -> str:
        return self.column if config.label in (AUTO, None) else str(config.label)


def text_features(
    tables: Sequence[Table], shards: Sequence[Table], config: DataConfig, target: Target
) -> list[Feature]:
    """`shards` are those of DATA. A held-out table without a domain is of the target domain."""

    def required(name: str, flag: str, of: Sequence[Table] = tables) -> str:
        for table in of:
            if not table.find(name):
                raise InputError(
                    f"{table.name} has no column {name!r}. Name it with --{flag}. "
                    + suggest(name, table.columns)
                )
        return tables[0].require(name)

    # Not every model of ratings reads reviews.
    usual = (TEXT,) if target.is_of_posts or tables[0].find(TEXT) else ()
    texts = [required(name, "text") for name in config.text or usual]
    label = required(target.column_in(config), "label")
    if label in texts:
        raise InputError(
            f"The label comes from {label!r}, so as text it would give the answer away."
        )
    features = [
        Feature(
            role=TEXT,
            column=first,
            further_columns=tuple(texts[1:]),
            scope="context" if target.is_of_posts else "outcome",
            kind="text",
            words=config.text_length or target.text_length,
            hashtags=target.kind != "multi",
        )
        for first in texts[:1]
    ]
    features.append(Feature(role=TARGET, column=label, scope="outcome", kind=target.kind))
    domain = tables[0].find(DOMAIN) if config.domain == AUTO else config.domain
    if target.kind == "categorical" and (domain or config.target_domain):
        column = required(domain or DOMAIN, "domain", shards)
        if _has_source(tables, column, config.target_domain):
            features.append(
                Feature(role=DOMAIN, column=column, scope="outcome", kind="categorical")
            )
    return features


def _has_source(tables: Sequence[Table], column: str, target: str | None) -> bool:
    domains: set[str] = set()
    for table in tables:
        if not table.find(column):
            domains.update([target] if target else [])
            continue
        with cells.cells_of(table.name):
            for batch in table.only([column]):
                domains.update(cells.code_ids(batch[table.require(column)]).categories)
    if target is None and len(domains) > 1:
        raise InputError(
            f"Column {column!r} has several domains. Name the one that the model is for with "
            f"--target-domain, or use --domain none. {suggest('', sorted(domains))}"
        )
    if target is not None and target not in domains:
        raise InputError(
            f"Column {column!r} has no domain {target!r}. {suggest(target, sorted(domains))}"
        )
    return len(domains) > 1
