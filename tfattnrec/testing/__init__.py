"""The contract that every model keeps, for our tests and for those of your own models.

It needs pytest, and `pytest.register_assert_rewrite("tfattnrec.testing")` for full reports.
"""

from tfattnrec.testing.ranking_contract import RankingContract
from tfattnrec.testing.synthetic import FEATURES, synthetic_log

__all__ = ["FEATURES", "RankingContract", "synthetic_log"]
