"""What a pushed version says of its making, so that the next run can be held against it."""

from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from tfattnrec.data.profiles import Profile
from tfattnrec.errors import InputError
from tfattnrec.protocol import PROVENANCE_FILE
from tfattnrec.schema import Columns, Feature, Frozen, Witnesses


class DataSummary(Frozen):
    digest: str
    """Of the files' contents, and of the code that read them."""
    columns: Columns
    features: tuple[Feature, ...]
    spans: tuple[Profile, ...]
    witnesses: Witnesses
    newest_time: int
    late_time: int


class Job(Frozen):
    digest: str
    """Of all that decides what is trained: data, settings and code, but no paths."""
    served: str
    """Tells the version that was being served at the time from any other."""


class Provenance(Frozen):
    version: Literal[1] = 1
    job: Job
    data: DataSummary
    trained_on: bytes
    """Witnesses, which after a warm start include those of the earlier models."""
    run_folder: str
    """Relative to the folder of the versions, so that a root can move."""
    weights: str
    """Their digest in that folder."""

    @classmethod
    def read(cls, export: Path) -> "Provenance | None":
        """None for a version that no pipeline pushed."""
        path = export / PROVENANCE_FILE
        if not path.exists():
            return None
        try:
            return cls.model_validate_json(path.read_bytes())
        except ValidationError as error:
            newer = any(each["loc"] == ("version",) for each in error.errors())
            problem = "has a newer format. Upgrade tfattnrec" if newer else "is damaged. Roll back"
            raise InputError(f"{path} {problem}, or set pipeline.afresh.") from None

    def write(self, export: Path) -> None:
        (export / PROVENANCE_FILE).write_text(self.model_dump_json() + "\n", encoding="utf-8")
