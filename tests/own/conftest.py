import pytest

from irslab.launch.session import ray_session
from tests.own import mine


@pytest.fixture(scope="module")
def embedded():
    with ray_session():
        yield


@pytest.fixture
def heard():
    mine.HEARD.clear()
    return mine.HEARD
