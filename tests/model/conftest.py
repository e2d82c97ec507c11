import pytest


@pytest.fixture
def default_model():
    from made_customers import fitted

    return fitted("default")


@pytest.fixture(params=[pytest.param("default", marks=pytest.mark.default_network), "plain"])
def model(request):
    from made_customers import fitted

    return fitted(request.param)
