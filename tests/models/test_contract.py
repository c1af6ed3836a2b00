import pytest

from tfattnrec.models import registered
from tfattnrec.testing import NextItemContract, PairwiseContract, RankingContract


def each_model_of(task):
    cases = [case(model) for model in registered() if model.task_name == task]
    return pytest.mark.parametrize("model_name", cases, scope="class")


def case(model):
    marks = [pytest.mark.xdist_group(f"{model.task_name}-{model.registered_name}")]
    if "attention" not in model.Options.model_fields:
        marks.append(pytest.mark.baseline)
    return pytest.param(model.registered_name, marks=marks)


@each_model_of("ranking")
class TestRankingContract(RankingContract):
    pass


@each_model_of("next-item")
class TestNextItemContract(NextItemContract):
    pass


@each_model_of("pairwise")
class TestPairwiseContract(PairwiseContract):
    pass
