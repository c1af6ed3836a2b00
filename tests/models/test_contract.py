import pytest

from tfattnrec.models import registered
from tfattnrec.testing import RankingContract

NAMES = [model.registered_name for model in registered() if model.task_name == "ranking"]


@pytest.fixture(
    scope="class",
    params=[pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in NAMES],
)
def model_name(request):
    return request.param


class TestRankingContract(RankingContract):
    pass
