import pytest

from tfattnrec.models import registered
from tfattnrec.testing import (
    ClassificationContract,
    NextItemContract,
    PairwiseContract,
    RankingContract,
    RatingContract,
    TaggingContract,
)

ALWAYS_EXPORTED = ("din", "dien", "afm", "sasrec", "acf", "aconn", "global-local-cnn")
"""One of each family. An export takes longer than all of a model's other contracts."""


def each_model_of(task):
    cases = [case(model) for model in registered() if model.task_name == task]
    return pytest.mark.parametrize("model_name", cases, scope="class")


def case(model):
    marks = [pytest.mark.xdist_group(f"{model.task_name}-{model.registered_name}")]
    if model.registered_name not in ALWAYS_EXPORTED:
        marks.append(pytest.mark.export_is_slow)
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


@each_model_of("rating")
class TestRatingContract(RatingContract):
    pass


@each_model_of("tagging")
class TestTaggingContract(TaggingContract):
    pass


@each_model_of("classification")
class TestClassificationContract(ClassificationContract):
    pass
