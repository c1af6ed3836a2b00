"""A task owns its samples, loss, metrics, baselines and signatures. Models hold the rest."""

from tfattnrec.errors import InputError, suggest
from tfattnrec.tasks.ranking import RANKING
from tfattnrec.tasks.recommender import Recommender, Scores
from tfattnrec.tasks.task import Task
from tfattnrec.tasks.text import CLASSIFICATION, RATING, TAGGING
from tfattnrec.tasks.top_k import NEXT_ITEM, PAIRWISE

TASKS = {
    task.name: task for task in (RANKING, NEXT_ITEM, PAIRWISE, RATING, TAGGING, CLASSIFICATION)
}


def get_task(name: str) -> Task:
    if name not in TASKS:
        raise InputError(f"Unknown task {name!r}. {suggest(name, TASKS)}")
    return TASKS[name]


__all__ = ["TASKS", "Recommender", "Scores", "Task", "get_task"]
