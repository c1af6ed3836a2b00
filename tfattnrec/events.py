"""From a raw log to samples, for people who call `model.fit` themselves."""

from typing import Any

import pandas as pd

from tfattnrec.config import PATH_KEYS, DataConfig
from tfattnrec.data.buckets import Buckets
from tfattnrec.data.chunk_store import ChunkStore
from tfattnrec.data.chunks import part_chunks
from tfattnrec.data.fitting import StatisticsBuilder
from tfattnrec.data.log import PARTS, Log
from tfattnrec.data.samples import Samples
from tfattnrec.data.surveying import survey
from tfattnrec.data.tables import Source
from tfattnrec.data.threads import one_ahead
from tfattnrec.errors import InputError
from tfattnrec.tasks import get_task


class Events:
    """An event log, checked and ready to be split.

    Up to a million events are held in memory. A longer log waits in temporary files, and its
    samples are streamed from there.

    Args:
        data: A DataFrame, or the path of a file, a folder or a glob.
        validation, test: Held-out parts. One that is not given is cut from the end of `data`.
        items, users: Tables of fixed features, one row for each id.
        friends: A row for each user and one of their friends.
        members: A row for each group and one of its members. The log's users are then groups.
        member_events: What members did by themselves, which is only trained on.
        task: That of the model. Only those that read text or ratings must be named here.
        **settings: Column names, features and the other keys of `DataConfig`.
    """

    def __init__(
        self,
        data: Source,
        *,
        validation: Source | None = None,
        test: Source | None = None,
        items: Source | None = None,
        users: Source | None = None,
        friends: Source | None = None,
        members: Source | None = None,
        member_events: Source | None = None,
        task: str = "ranking",
        **settings: Any,
    ) -> None:
        self.config, self._task = DataConfig.parse(settings), get_task(task)
        sources = (data, validation, test, items, users, friends, members, member_events)
        by_key = dict(zip(PATH_KEYS, sources, strict=True))
        self.log = Log.open(by_key, self.config, self._task.target)
        self._buckets = Buckets()
        self.survey = survey(self.log, self.config, keep=self._buckets.add)

    def split(self, task: str | None = None) -> tuple[Samples, Samples, Samples]:
        """The training, validation and test parts. They share a schema, fitted to the first.

        One log of clicks can be split for each `task` of `ranking`, `next-item` and `pairwise`.
        """
        chosen, config, features = get_task(task or self._task.name), self.config, self.log.features
        if chosen.target != self._task.target:
            raise InputError(f"This task reads other columns. Use Events(..., task={task!r}).")
        chosen.check(self.log.columns, config)
        catalogues = {"user": self.survey.users, "item": self.survey.items}
        ids = {
            name: pd.Index(each.id_array(), object) for name, each in catalogues.items() if each.ids
        }
        statistics, stores = StatisticsBuilder(features), [ChunkStore(ids) for _ in PARTS]
        for events in one_ahead(chosen.in_order(each, self.survey) for each in self._buckets):
            statistics.add(events[events["part"] == 0])
            for part, store in enumerate(stores):
                store.add(part_chunks(events, part, chosen.history_length(config, part)))
        schema = chosen.fit_schema(self.survey, statistics.build(), stores[0].blocks, config)
        train, validation, test = chosen.parts(schema, [s.blocks for s in stores], config.seed)
        return train, validation, test
