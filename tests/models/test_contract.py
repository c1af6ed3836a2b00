import pytest

from tfattnrec.models import registered
from tfattnrec.testing import (
    ClassificationContract,
    NextItemContract,
    PairwiseContract,
    RankingContract,
    RatingContract,
    ReviewContract,
    SourceContract,
    TaggingContract,
)

ALWAYS_EXPORTED = ("din", "dien", "afm", "sasrec", "acf", "aconn", "global-local-cnn")
"""One of each family. An export takes longer than all of a model's other contracts."""
COVERED = set()


def each_model_of(task, with_sources=False):
    models = [
        m for m in registered() if m.task_name == task and bool(m.source_kind) == with_sources
    ]
    COVERED.update(models)
    return pytest.mark.parametrize("model_name", list(map(case, models)), scope="class")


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
class TestReviewContract(ReviewContract):
    pass


@each_model_of("tagging")
class TestTaggingContract(TaggingContract):
    pass


@each_model_of("classification")
class TestClassificationContract(ClassificationContract):
    pass


@each_model_of("ranking", with_sources=True)
class TestRankingContractWithSources(RankingContract, SourceContract):
    pass


@each_model_of("next-item", with_sources=True)
class TestNextItemContractWithSources(NextItemContract, SourceContract):
    pass


@each_model_of("pairwise", with_sources=True)
class TestPairwiseContractWithSources(PairwiseContract, SourceContract):
    pass


@each_model_of("rating", with_sources=True)
class TestRatingContractWithSources(RatingContract, SourceContract):
    pass


def test_every_model_has_a_contract():
    assert {m for m in registered() if m.__module__.startswith("tfattnrec.")} <= COVERED
