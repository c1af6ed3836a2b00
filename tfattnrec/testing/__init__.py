"""The contract that every model keeps, for our tests and for those of your own models.

It needs pytest, and `pytest.register_assert_rewrite("tfattnrec.testing")` for full reports.
"""

from tfattnrec.testing.ranking_contract import RankingContract
from tfattnrec.testing.rating_contract import RatingContract, ReviewContract
from tfattnrec.testing.source_contract import SourceContract
from tfattnrec.testing.synthetic import (
    FEATURES,
    needed_by,
    synthetic_friends,
    synthetic_log,
    synthetic_members,
)
from tfattnrec.testing.synthetic_text import synthetic_posts, synthetic_regions, synthetic_reviews
from tfattnrec.testing.text_contract import ClassificationContract, TaggingContract
from tfattnrec.testing.top_k_contract import NextItemContract, PairwiseContract

__all__ = [
    "FEATURES",
    "ClassificationContract",
    "NextItemContract",
    "PairwiseContract",
    "RankingContract",
    "RatingContract",
    "ReviewContract",
    "SourceContract",
    "TaggingContract",
    "needed_by",
    "synthetic_friends",
    "synthetic_log",
    "synthetic_members",
    "synthetic_posts",
    "synthetic_regions",
    "synthetic_reviews",
]
