"""From a raw log to samples, for people who call `model.fit` themselves."""

from typing import Any

import pandas as pd

from tfattnrec.config import DataConfig
from tfattnrec.data.chunks import part_chunks, sort_events
from tfattnrec.data.fitting import Statistics
from tfattnrec.data.log import Log
from tfattnrec.data.samples import Samples
from tfattnrec.data.survey import survey
from tfattnrec.data.tables import Source
from tfattnrec.tasks import get_task


class Events:
    """An event log, checked and held in memory.

    Args:
        data: A DataFrame, or the path of a CSV or Parquet file, a folder or a glob.
        validation, test: Held-out parts. One that is not given is cut from the end of `data`.
        items, users: Tables of fixed features, one row for each id.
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
        **settings: Any,
    ) -> None:
        self.config = DataConfig.parse(settings)
        self.log = Log.open(data, self.config, validation, test, items, users)
        self.survey = survey(self.log, self.config)

    def split(self, task: str = "ranking") -> tuple[Samples, Samples, Samples]:
        """The training, validation and test parts. They share a schema, fitted to the first.

        `task` is that of the model: `ranking`, `next-item` or `pairwise`.
        """
        chosen, config, features = get_task(task), self.config, self.log.features
        chosen.check(self.log.columns, config)
        tables = range(len(self.log.tables))
        batches = [batch for table in tables for batch in self.survey.events(self.log, table)]
        events = sort_events(pd.concat(batches, ignore_index=True), features, self.log.columns)
        statistics = Statistics.of(events[events["part"] == 0], features)
        schema = chosen.fit_schema(self.survey, statistics, config)
        train, validation, test = (
            chosen.samples(
                schema,
                part_chunks(events, part, chosen.history_length(config, part)),
                training=part == 0,
                seed=config.seed,
            )
            for part in range(3)
        )
        return train, validation, test
