import pytest

import tfattnrec as ta
from tfattnrec.testing import synthetic_posts, synthetic_reviews


@pytest.fixture(scope="session")
def posts():
    return synthetic_posts(600)


@pytest.fixture(scope="session")
def reviews():
    return synthetic_reviews(1000)


@pytest.fixture(scope="session")
def tagger(posts):
    return ta.Estimator("global-local-cnn", epochs=4, k="1,2", text_length=16).fit(posts)


@pytest.fixture(scope="session")
def rater(reviews):
    items = reviews[["item_id"]].drop_duplicates().assign(title=lambda x: "No. " + x["item_id"])
    return ta.Estimator("aconn", epochs=2, text_length=12, items=items).fit(reviews)
