import pytest

from tfattnrec.models import registered
from tfattnrec.testing import RankingContract


@pytest.fixture(
    scope="class", params=[m.registered_name for m in registered() if m.task_name == "ranking"]
)
def model_name(request):
    return request.param


class TestRankingContract(RankingContract):
    pass
