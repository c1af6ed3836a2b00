"""What is compared: the cases, and the sizes that all sides share."""

from dataclasses import dataclass
from pathlib import Path

OURS = "tfattnrec"
TOOLS = Path(__file__).parents[2] / ".tools"

HISTORY, LEARNING_RATE, TEST_BATCHES = 50, 0.003, 10
WIDTH, HIDDEN, ATTENTION, BST_HEADS = 32, (200, 80), (80, 40), 8
SESSION_WIDTH, LIST_LENGTH = 100, 20
NARM_INPUT_DROPOUT, NARM_STATE_DROPOUT = 0.25, 0.5
SASREC_HEADS, SASREC_BLOCKS, SASREC_DROPOUT = 2, 2, 0.2
CANDIDATES = 500


@dataclass(frozen=True)
class Case:
    title: str
    model: str
    log: str
    steps: int
    """Every side is tested after this many steps, which also warm it up."""
    target: float | None
    """The ratio that the project aims at."""
    peers: tuple[str, ...] = ("deepctr", "deepctr-xla", "torch-rechub")
    activation: str = "dice"
    request_clicks: int | None = None
    """A case with these times requests, and not training."""

    @property
    def serving(self) -> bool:
        return self.request_clicks is not None

    @property
    def task(self) -> str:
        return "next-item" if self.log == "yoochoose" else "ranking"

    @property
    def batch(self) -> int:
        return 512 if self.task == "next-item" else 1024

    @property
    def examples_per_step(self) -> int:
        """In serving, a step is a request and an example is a candidate."""
        return CANDIDATES if self.serving else self.batch


def _ranking(clicks: int) -> Case:
    title = f"{CANDIDATES} candidates, {clicks} clicks"
    return Case(title, "din", "movielens", 20, 4, ("deepctr",), request_clicks=clicks)


DEEPCTR = ("deepctr", "deepctr-xla")
WITHOUT_XLA = ("deepctr", "torch-rechub")
CASES = {
    "din": Case("DIN, MovieLens", "din", "movielens", 78, 3),
    "din-relu": Case("DIN with ReLU, MovieLens", "din", "movielens", 40, None, DEEPCTR, "relu"),
    "din-short": Case("DIN, short histories", "din", "short", 40, 7),
    "din-2m": Case("DIN, 2 million items", "din", "2m-items", 40, 30, WITHOUT_XLA),
    "dien": Case("DIEN, MovieLens", "dien", "movielens", 40, 2, WITHOUT_XLA),
    "bst": Case("BST, MovieLens", "bst", "movielens", 30, 2, activation="relu"),
    "narm": Case("NARM, Yoochoose", "narm", "yoochoose", 80, 3, ("recbole", "torch-rechub")),
    "sasrec": Case("SASRec, Yoochoose", "sasrec", "yoochoose", 50, 3, ("recbole",)),
    "serving": _ranking(HISTORY),
    "serving-short": _ranking(7),
}


@dataclass(frozen=True)
class Job:
    """One side's part in one case. It crosses to that side's process as JSON."""

    case_name: str
    side: str
    data: str
    scratch: str
    steps: int
    turn_seconds: float

    @property
    def case(self) -> Case:
        return CASES[self.case_name]

    @property
    def cache(self) -> Path:
        """The folder of the log's samples and, if it is synthetic, of the log."""
        return TOOLS / "speed" / self.case.log

    @property
    def export(self) -> Path:
        return Path(self.scratch, self.side)
