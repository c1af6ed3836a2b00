import pytest

from tfattnrec.models import registered
from tfattnrec.testing import NextItemContract, PairwiseContract, RankingContract


def each_model_of(task):
    names = [model.registered_name for model in registered() if model.task_name == task]
    groups = [pytest.param(name, marks=pytest.mark.xdist_group(f"{task}-{name}")) for name in names]
    return pytest.mark.parametrize("model_name", groups, scope="class")


@each_model_of("ranking")
class TestRankingContract(RankingContract):
    pass


@each_model_of("next-item")
class TestNextItemContract(NextItemContract):
    pass


@each_model_of("pairwise")
class TestPairwiseContract(PairwiseContract):
    pass
