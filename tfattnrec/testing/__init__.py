"""The contract that every model keeps, for our tests and for those of your own models.

It needs pytest, and `pytest.register_assert_rewrite("tfattnrec.testing")` for full reports.
"""

from tfattnrec.testing.ranking_contract import RankingContract
from tfattnrec.testing.synthetic import FEATURES, synthetic_log
from tfattnrec.testing.top_k_contract import NextItemContract, PairwiseContract

__all__ = ["FEATURES", "NextItemContract", "PairwiseContract", "RankingContract", "synthetic_log"]
