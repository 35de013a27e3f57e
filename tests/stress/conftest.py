import contextlib

import pytest
from harness.agent import Agent
from harness.cgroups import V2, CgroupTree
from rig.backend import Backend
from rig.footprint import HeapGauge
from rig.jobs import Jobs


@pytest.fixture
def cgroups():
    if not V2:
        pytest.skip("needs cgroup v2, alone or beside v1")
    with CgroupTree() as tree:
        yield tree


@pytest.fixture
def jobs(cgroups, tmp_path):
    return Jobs(cgroups, tmp_path / "root")


@pytest.fixture
def backend():
    """Name it before start_agent, so that it is still there for the agent's last push."""
    with Backend() as server:
        yield server


@pytest.fixture
def gauge(tmp_path):
    return HeapGauge(tmp_path)


@pytest.fixture
def start_agent(tmp_path):
    """Gives an Agent that must exit cleanly."""
    with contextlib.ExitStack() as stack:
        def start(config, **options):
            agent = Agent(tmp_path / "agent", config, **options)
            stack.callback(agent.stop)
            return agent.start()
        yield start
