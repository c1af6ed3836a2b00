import pytest

from tfattnrec.testing import RankingContract


@pytest.mark.parametrize("model_name", ["fading"], scope="class")
class TestFading(RankingContract):
    pass
