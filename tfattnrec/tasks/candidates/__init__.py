"""What all tasks share that score items for a user with a history."""

from tfattnrec.tasks.candidates.model import CandidateModel, of_heads
from tfattnrec.tasks.candidates.request import Request
from tfattnrec.tasks.candidates.samples import CandidateSamples

__all__ = ["CandidateModel", "CandidateSamples", "Request", "of_heads"]
