"""The parts of a task that are the same for all models of candidates."""

from functools import partial

from tfattnrec.tasks.candidates.breakdown import slices
from tfattnrec.tasks.candidates.description import description
from tfattnrec.tasks.candidates.live import typical_call
from tfattnrec.tasks.candidates.raw_samples import raw_samples
from tfattnrec.tasks.candidates.reading import request_encoder
from tfattnrec.tasks.candidates.study import study
from tfattnrec.tasks.task import Task

candidate_task = partial(
    Task,
    slices=slices,
    study=study,
    request_encoder=request_encoder,
    description=description,
    raw_samples=raw_samples,
    typical_call=typical_call,
)
