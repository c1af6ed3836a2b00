"""The people beside a log's users: their friends, or the members of the groups that they are."""

from collections.abc import Callable, Iterable, Mapping

import numpy as np
import pandas as pd

from tfattnrec.data.catalogues import CatalogueBuilder
from tfattnrec.data.left_out import LeftOut
from tfattnrec.data.log import ALONE, OF_MEMBERS, UNASSIGNED, Log
from tfattnrec.errors import InputError
from tfattnrec.schema import ALWAYS, FIRST_ID, Calendar, Catalogue, Links, Schema, Scope
from tfattnrec.values import SEPARATOR


class People:
    """Reads a log's tables of friends and members whole, as the export is to hold them."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._friends = log.friends.read().query("owner != other") if log.friends else None
        self._members = log.members.read() if log.members else None
        self._alone: set[str] = set()
        if log.members and self._members is not None:
            _check_not_listed(log.members.name, self._members)
            self._members["time"] -= 1  # Who takes part in an event is known when it happens.

    def add(self, events: pd.DataFrame) -> None:
        """Takes members' own events."""
        self._alone.update(events["user"].array.categories)

    def enrol(self, builders: Mapping[Scope, CatalogueBuilder]) -> None:
        """Put all whom the tables name into the catalogues, with or without events."""
        if self._log.friends and self._friends is not None:
            table = self._log.friends
            for end, column in (("owner", table.owner), ("other", table.other)):
                name = f"{table.name}, in column {column!r},"
                builders["user"].add_listing(name, set(self._friends[end]))
        if self._log.members and self._members is not None:
            builders["user"].add_listing(self._log.members.name, set(self._members["owner"]))
            builders["member"].add_ids(self._memberships()["other"])
            if self._alone and self._alone.isdisjoint(ALONE + self._members["other"]):
                raise InputError(
                    f"--member-events has no event of anyone in {self._log.members.name}. It has "
                    f"ids such as {min(self._alone).removeprefix(ALONE)!r}."
                )

    def links(
        self, catalogues: Mapping[Scope, Catalogue], calendar: Calendar | None
    ) -> dict[str, Links]:
        """A `Survey`'s `friends` and `groups`, as far as there are any."""
        for table, links in (
            (self._log.friends, self._friends),
            (self._log.members, self._members),
        ):
            if table and links is not None and calendar and links["time"].min() >= calendar.end:
                raise InputError(
                    f"{table.name}: by column {table.time!r}, every link is newer than the "
                    "training part. If that is not when each was made, remove the column."
                )

        def in_rows(links: pd.DataFrame, scope: Scope) -> Links:
            owners, others = catalogues["user"], catalogues[scope]
            return Links.of(owners.rows(links["owner"]), others.rows(links["other"]), links["time"])

        found = {} if self._friends is None else {"friends": in_rows(self._friends, "user")}
        if self._members is not None:
            found["groups"] = in_rows(self._memberships(), "member")
        return found

    def sift(self, place: Callable[[pd.DataFrame], pd.DataFrame], by_time: bool) -> LeftOut:
        """The members' own events that would give a held-out event of their group away.

        A trip that a group took is often in each member's own record too.
        """
        log, batches = self._log, []
        for number in (n for n, part in enumerate(log.parts) if part >= UNASSIGNED):
            for _, events in log.read(number):
                held_out = events.loc[place(events)["part"] > 0, ["user", "item", "time"]]
                batches.append(held_out.astype({"user": object, "item": object}))
        held_out = pd.concat(batches).merge(self._members, left_on="user", right_on="owner")
        telling = pd.MultiIndex.from_arrays([ALONE + held_out["other"], held_out["item"]])
        start = min(each["time"].min() for each in batches if len(each)) if by_time else None
        shared, late, total = [], 0, 0
        for number in (n for n, part in enumerate(log.parts) if part == OF_MEMBERS):
            for _, events in log.read(number):
                early = events if start is None else events[events["time"] < start]
                pairs = pd.MultiIndex.from_frame(early[["user", "item"]])
                shared += early.loc[pairs.isin(telling), "row"].tolist()
                late, total = late + len(events) - len(early), total + len(events)
        return LeftOut(
            shared_with_groups=tuple(shared),
            members_until=start,
            late_of_members=late,
            kept_of_members=total - late - len(shared),
        )

    def _memberships(self) -> pd.DataFrame:
        alone = np.array(sorted(self._alone), object)
        own = {"owner": alone, "other": [each.removeprefix(ALONE) for each in alone]}
        return pd.concat([self._members, pd.DataFrame(own, dtype=object).assign(time=ALWAYS)])


def _check_not_listed(name: str, members: pd.DataFrame) -> None:
    has_marks = members["other"].str.contains("[,;]")
    if members["owner"].is_unique and has_marks.mean() > 0.5:
        raise InputError(
            f"{name} has one member for each group, such as {min(members['other'][has_marks])!r}. "
            f"Give each member a row, or part them with {SEPARATOR!r}."
        )


def with_clicks_of_groups(schema: Schema, chunks: Iterable[pd.DataFrame]) -> Schema:
    """An item's popularity is to be that among groups, who may choose quite unlike people alone."""
    clicks = np.zeros(len(schema.items.ids), int)
    for each in chunks:
        of_groups = each["is_target"] & (each["label"] == 1) & ~each["user"].str.startswith(ALONE)
        np.add.at(clicks, schema.items.rows(each.loc[of_groups, "item"]) - FIRST_ID, 1)
    items = schema.items.model_copy(update={"clicks": tuple(clicks.tolist())})
    return schema.model_copy(update={"items": items})
