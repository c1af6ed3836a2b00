"""The contract that every model keeps, for our tests and for those of your own models.

It needs pytest, and `pytest.register_assert_rewrite("tfattnrec.testing")` for full reports.
"""

from tfattnrec.testing.ranking_contract import RankingContract
from tfattnrec.testing.synthetic import FEATURES, synthetic_log
from tfattnrec.testing.synthetic_text import synthetic_posts, synthetic_regions, synthetic_reviews
from tfattnrec.testing.text_contract import ClassificationContract, RatingContract, TaggingContract
from tfattnrec.testing.top_k_contract import NextItemContract, PairwiseContract

__all__ = [
    "FEATURES",
    "ClassificationContract",
    "NextItemContract",
    "PairwiseContract",
    "RankingContract",
    "RatingContract",
    "TaggingContract",
    "synthetic_log",
    "synthetic_posts",
    "synthetic_regions",
    "synthetic_reviews",
]
