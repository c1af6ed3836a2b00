"""What each kind of model is measured with in the pipeline, and which metric decides."""

from dataclasses import dataclass, field
from typing import Any, Literal

from tfattnrec.config import Config
from tfattnrec.models.configured import model_class
from tfattnrec.tasks import get_task
from tfattnrec.tasks.ranking import RankingModel
from tfattnrec.tasks.text import TextModel


@dataclass(frozen=True)
class Gate:
    signature: str
    output: str
    figures: dict[str, str]
    """What is reported, with the name that `tfma_metrics` has for it."""
    decides: str
    setting: str
    """Completes the names of the settings `min_*` and `max_*_drop`."""
    drop: Literal["absolute", "relative"]
    """NDCG may be 0.4 on one log and 0.01 on another, so its drop is a share."""
    arguments: dict[str, Any] = field(default_factory=dict)
    """Of the output's sums in `tfma_metrics`."""
    unreported: tuple[str, ...] = ()
    """Further metrics, for those who open the evaluation with TFMA."""
    slices: tuple[str, ...] = ("sample_history", "sample_user")
    to_beat: str = "chance"


def gate_of(config: Config) -> Gate:
    model = model_class(config)
    protocol = get_task(model.task_name).protocol(config)
    if issubclass(model, TextModel):
        return _of_texts(model.gated_by(protocol), model.target.is_of_posts)
    return _OF_SCORES if issubclass(model, RankingModel) else _of_lists(protocol.k[-1])


_OF_SCORES = Gate(
    signature="examples",
    output="score",
    figures={"auc": "auc", "log_loss": "log_loss", "click_rate": "mean_label"},
    decides="auc",
    setting="auc",
    drop="absolute",
    unreported=("calibration",),
)


def _of_lists(k: int) -> Gate:
    return Gate(
        signature="target_rank",
        output="rank",
        figures={f"{name}@{k}": f"{name}@{k}" for name in ("hit_rate", "mrr", "ndcg")},
        decides=f"ndcg@{k}",
        setting="ndcg",
        drop="relative",
        arguments={"k": k},
    )


def _of_texts(figure: str, are_posts: bool) -> Gate:
    return Gate(
        signature="against_trivial",
        output="figures",
        figures={figure: figure},
        decides=figure,
        setting="text",
        drop="relative",
        arguments={"figure": figure},
        slices=("sample_text" if are_posts else "sample_user",),
        to_beat="a constant answer",
    )
