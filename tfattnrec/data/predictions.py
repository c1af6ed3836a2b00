"""The test part's predictions beside their rows of the log, which may not fit in memory."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path

import pandas as pd

from tfattnrec.data.log import Log
from tfattnrec.data.spill import Spill
from tfattnrec.data.writing import write_csv


class PredictedRows:
    """Reads the rows at once, since the log may have changed by the time that they are wanted."""

    def __init__(
        self,
        predictions: pd.DataFrame,
        log: Log,
        combine: Callable[[pd.DataFrame, pd.DataFrame], pd.DataFrame],
    ) -> None:
        """`combine` takes some predictions and their rows, in the order of the log."""
        self._spill, done = Spill(), 0
        order = predictions["row"].to_numpy().argsort(kind="stable")
        for rows in log.original_rows(predictions["row"].to_numpy()[order]):
            theirs = predictions.iloc[order[done : done + len(rows)]].reset_index(drop=True)
            self._spill.add(0, combine(theirs, rows.reset_index(drop=True)))
            done += len(rows)

    @cached_property
    def frame(self) -> pd.DataFrame:
        return pd.concat(self._spill.read(0), ignore_index=True)

    def write(self, path: Path) -> None:
        with path.open("w", encoding="utf-8", newline="") as file:
            for number, rows in enumerate(self._spill.read(0)):
                write_csv(rows, file, with_header=number == 0)
