import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support import services

for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):  # two workers' thread pools would spin against each other
    os.environ.setdefault(name, "1")
settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def no_settings_from_the_environment(monkeypatch):
    for name in [name for name in os.environ if name.startswith("PHASORWATCH_")]:
        monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    with services.Kafka(tmp_path_factory.mktemp("kafka")) as broker:
        yield broker


@pytest.fixture
def topic(request):
    """A topic that no other test uses."""
    return "".join(letter if letter.isalnum() else "-" for letter in request.node.name)[:100]


@pytest.fixture
def processes(tmp_path):
    with services.Processes(tmp_path) as started:
        yield started
