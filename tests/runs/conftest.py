import pytest


@pytest.fixture
def ana(memory):
    ana = memory.view(user="ana")
    ana.remember("The team meets on Mondays.", dataset="team")
    ana.access.grant("ben", "team", ["read", "write"])
    return ana


@pytest.fixture
def ben(memory, ana):
    return memory.view(user="ben")
