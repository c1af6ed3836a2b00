"""Tables of who is linked to whom: a user's friends, and a group's members."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tfattnrec.config import AUTO, DataConfig
from tfattnrec.data import cells
from tfattnrec.data.roles import DEFAULT_NAMES, GROUP, clock_of
from tfattnrec.data.tables import Table
from tfattnrec.data.times import SECOND, read_times
from tfattnrec.errors import InputError
from tfattnrec.schema import ALWAYS, FIRST_ID, Clock, Columns, Links, Schema
from tfattnrec.values import SEPARATOR

MAX_LINKS = 20_000_000
"""Of each kind. They are stored in the schema and in the export, each one file."""


@dataclass(frozen=True)
class LinkTable:
    tables: Sequence[Table]
    owner: str
    other: str
    time: str | None
    """The log's time column, if this table has it too. A link is then unknown until that time."""
    config: DataConfig

    @classmethod
    def of_friends(
        cls, tables: Sequence[Table], columns: Columns, config: DataConfig
    ) -> "LinkTable":
        user, table = _user_of(columns, "friends"), tables[0]
        owner = table.find(user) or table.find(DEFAULT_NAMES["user"]) or table.require(user)
        return cls._of(tables, owner, config.friend, "friend", columns, config)

    @classmethod
    def of_members(
        cls, tables: Sequence[Table], columns: Columns, config: DataConfig
    ) -> "LinkTable":
        group, table, person = _user_of(columns, "members"), tables[0], DEFAULT_NAMES["user"]
        names = [GROUP, group] if group.casefold() == person else [group, GROUP]
        owner = next(filter(None, map(table.find, names)), None) or table.require(names[0])
        member = str(config.member)
        if member == AUTO:
            has_people = table.find(person) not in (None, owner)
            member = table.find("member_id") or (person if has_people else "member_id")
        return cls._of(tables, owner, member, "member", columns, config)

    @classmethod
    def _of(
        cls,
        tables: Sequence[Table],
        owner: str,
        other: str,
        key: str,
        columns: Columns,
        config: DataConfig,
    ) -> "LinkTable":
        table = tables[0]
        if table.find(other) in (None, owner):
            raise InputError(
                f"{table.name} needs a column {other!r} beside {owner!r}, with one {key} in each "
                f"row. Name another with --{key}. Its columns are: {', '.join(table.columns)}."
            )
        time = table.find(str(columns.time)) if columns.has_clock else None
        return cls(tables, owner, table.require(other), time, config)

    @property
    def name(self) -> str:
        return self.tables[0].name

    def read(self) -> pd.DataFrame:
        """The ids `owner` and `other`, and the `time` in seconds."""
        batches = []
        clock = clock_of(self.tables, self.time, self.config) if self.time else Clock()
        for table in self.tables:
            for batch in table.only(filter(None, (self.owner, self.other, self.time))):
                with cells.cells_of(table.name):
                    links = self._links(table, batch, clock)
                batches.append(links)
                _check_size(batches, f"{self.name} has", "rows")
        if not batches:
            raise InputError(f"{self.name} has a header but no rows.")
        every = pd.concat(batches, ignore_index=True)
        return every.groupby(["owner", "other"], as_index=False, sort=False)["time"].min()

    def _links(self, table: Table, batch: pd.DataFrame, clock: Clock) -> pd.DataFrame:
        """A cell may list several people, as `a|b`."""
        others = batch[table.require(self.other)]
        lists = cells.read_ids(others, several=True)
        links = pd.DataFrame({"owner": cells.read_ids(batch[table.require(self.owner)])})
        links["time"] = ALWAYS
        if self.time:
            links["time"] = read_times(batch[table.require(self.time)], clock) // SECOND
        return links.assign(other=pd.Series(lists).str.split(SEPARATOR)).explode("other")


def member_column(table: Table, columns: Columns) -> str | None:
    """Tables of people may each call their id by any of its usual names."""
    usual = (name for name in ("member_id", DEFAULT_NAMES["user"]) if name != columns.user)
    return next(filter(None, map(table.find, [str(columns.member), *usual])), None)


def before(links: Links, second: int) -> Links:
    owners, others, times = links.arrays()
    return Links.of(*(each[times < second] for each in (owners, others, times)))


def joined_interactions(schema: Schema, earlier: Schema) -> Links | None:
    """Those of `schema`, whose catalogues have the earlier ids too, and the earlier ones."""
    if schema.interactions is None or earlier.interactions is None:
        return schema.interactions
    users, items, times = earlier.interactions.arrays()
    moved = (
        schema.users.rows(earlier.users.id_array()[users - FIRST_ID]),
        schema.items.rows(earlier.items.id_array()[items - FIRST_ID]),
    )
    both = pd.DataFrame(np.hstack([schema.interactions.arrays(), (*moved, times)]).T)
    return Links.of(*both.drop_duplicates().nlargest(MAX_LINKS, 2).to_numpy().T)


def find_interactions(schema: Schema, chunks: Iterable[pd.DataFrame]) -> Links:
    """The training part's clicks or ratings, as links from users to items."""
    batches = []
    for each in chunks:
        events = each[each["is_target"] & (each["label"] == 1)]
        times = events["time"].to_numpy() // SECOND if schema.columns.has_clock else ALWAYS
        rows = {
            "owner": schema.users.rows(events["user"]),
            "other": schema.items.rows(events["item"]),
        }
        batches.append(pd.DataFrame(rows).assign(time=times))
        _check_size(batches, "With --friends, a model keeps its training clicks. There are", "")
    return Links.of(*pd.concat(batches).to_numpy(np.int64).T)


def _user_of(columns: Columns, table: str) -> str:
    if columns.user is None or columns.positional:
        whose = "a group" if table == "members" else "a user"
        raise InputError(
            f"--{table} needs a log in which each event is of {whose}, not of a session. Name that "
            "column with --user."
        )
    return columns.user


def _check_size(batches: Sequence[pd.DataFrame], opening: str, unit: str) -> None:
    if sum(map(len, batches)) > MAX_LINKS:
        raise InputError(f"{opening} more than the limit of {MAX_LINKS:,} {unit}".strip() + ".")
