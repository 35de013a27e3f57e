import pytest
from harness.cgroups import CgroupTree


def pytest_configure(config):
    config.addinivalue_line("markers", "long: only `make test-symbols` runs it")


@pytest.fixture
def cgroups():
    with CgroupTree() as tree:
        yield tree
