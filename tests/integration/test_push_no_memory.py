"""A request that cannot be unpacked for lack of memory is kept until it can."""

import pytest
from harness import preloading, spool
from harness.pushing import (collections_in, earlier_run, lost, now_ms, problems, push_config,
                             requests_counted, wait_complete)
from harness.receiver import too_large

pytestmark = pytest.mark.host_only


@pytest.fixture
def shortage(tmp_path):
    """It lasts until the file is removed."""
    file = tmp_path / "no-memory"
    file.touch()
    return file


def short_of_memory(shortage):
    return preloading("unpack_no_memory", UNPACK_NO_MEMORY=shortage)


def assert_all_arrives_after(shortage, agent, receiver):
    agent.wait(lambda metrics: problems(metrics) == {"no_memory"})
    assert not collections_in(receiver.accepted())
    shortage.unlink()
    wait_complete(agent, lambda: collections_in(receiver.accepted()))
    assert lost(agent.fresh()) == 0


def test_a_request_that_is_too_large_is_split_later(receiver, start_agent, shortage):
    receiver.fault = too_large(700)
    agent = start_agent(push_config(receiver.url), env=short_of_memory(shortage))
    agent.wait_log("cannot split a request: Cannot allocate memory; keeping the data")
    assert requests_counted(agent.fresh(), "split") == 0
    assert_all_arrives_after(shortage, agent, receiver)


def test_a_request_behind_the_backends_time_is_moved_later(receiver, start_agent, shortage,
                                                           tmp_path):
    directory = tmp_path / "spool"
    earlier_run(directory / spool.name_for(receiver.url), now_ms() + 300_000)
    agent = start_agent(push_config(receiver.url, spool={"dir": str(directory)}),
                        env=short_of_memory(shortage))
    agent.wait_log("Cannot allocate memory; keeping the data")
    assert_all_arrives_after(shortage, agent, receiver)
