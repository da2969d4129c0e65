import pytest

from tests.learners.streams import MODELS


@pytest.fixture(params=MODELS)
def model(request):
    """A fresh classifier of each kind, with settings that between them reach every path."""
    return MODELS[request.param].clone()
