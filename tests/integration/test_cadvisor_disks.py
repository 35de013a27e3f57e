"""cAdvisor's series of disks and of the page cache."""

import contextlib
import fcntl
import os
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import IN_GUEST, suspended, wait_for
from harness.cgroups import LAYOUT
from harness.disks import disk_of

MIB = 1 << 20
LOOP_CTL_REMOVE = 0x4C81
ON = {"counters": False, "locks": False, "sched": False, "cadvisor": True}


def remove_loop_device(number):
    """It fails while udev has the device open."""
    with open("/dev/loop-control") as control, contextlib.suppress(OSError):
        fcntl.ioctl(control, LOOP_CTL_REMOVE, number)
    return not Path(f"/sys/block/loop{number}").exists()


@pytest.mark.host_only
def test_page_cache_is_no_working_set_and_a_disk_has_its_name(cgroups, start_agent):
    unit = cgroups.container(["memory", "io"])
    with tempfile.NamedTemporaryFile(dir="/var/tmp", prefix="cgmeter-test-") as file:
        disk = disk_of(file.name) or pytest.skip("/var/tmp is not on a block device")
        # cgroup v1 counts a disk's requests only once some cgroup has had a rule for it.
        unit.limit_reads((disk / "dev").read_text().strip(), 1_000_000)
        for flags in ["oflag=direct", "count=8"], ["conv=fsync", "count=32"]:
            unit.spawn("dd", "if=/dev/zero", f"of={file.name}", "bs=1M", "status=none",
                       *flags).communicate()
        agent = start_agent(ON)
        metrics = agent.wait(lambda metrics: metrics.select("container_fs_limit_bytes", id="/"))

    assert metrics.value("container_memory_cache", id=unit.path) >= 31 * MIB
    assert metrics.value("container_memory_working_set_bytes", id=unit.path) < 8 * MIB
    written = metrics.value("container_fs_writes_bytes_total", id=unit.path,
                            device=f"/dev/{disk.name}")
    assert 8 * MIB <= written <= 42 * MIB
    assert metrics.value("container_fs_writes_total", id=unit.path) >= 8
    sizes = os.statvfs("/var/tmp")
    assert sizes.f_blocks * sizes.f_frsize in [
        sample.value for sample in metrics.select("container_fs_limit_bytes", id="/")]


@pytest.mark.host_only
def test_the_first_burst_on_a_disk_is_an_increase(cgroups, prometheus, start_agent, tmp_path):
    def pushed(unit):
        query = f'container_fs_reads_bytes_total{{id="{unit.path}",device="{device}"}}'
        [(_, samples)] = wait_for(lambda: prometheus.history(query), "a push")
        return [value for _, value in samples]

    def read(unit):
        # On cgroup v1, a rule makes the kernel list the disk, so both come between two readings.
        unit.limit_reads(Path(f"/sys/block/{device[5:]}/dev").read_text().strip(), 1_000_000)
        unit.spawn("dd", f"if={device}", "of=/dev/null", "bs=1M", "iflag=direct",
                   "status=none").wait()

    early, late = cgroups.container(["io"]), cgroups.container(["io"])
    (tmp_path / "image").write_bytes(bytes(MIB))
    device = subprocess.check_output(["losetup", "--find", "--show", tmp_path / "image"],
                                     text=True).strip()
    try:
        read(early)
        agent = start_agent({**ON, "push": [prometheus.write_url]})
        agent.fresh()
        with suspended(agent.process.pid):
            read(late)

        assert pushed(early)[0] == MIB
        wait_for(lambda: len(pushed(late)) > 1, "its first value")
        assert pushed(late)[:2] == [0, MIB]
    finally:
        subprocess.run(["losetup", "--detach", device], check=True)


@pytest.mark.host_only
def test_a_disk_that_is_removed_takes_its_series_along(cgroups, start_agent, tmp_path):
    unit, number = cgroups.container(["io"]), 1000 + os.getpid() % 1000
    (tmp_path / "image").write_bytes(bytes(MIB))
    subprocess.run(["losetup", f"/dev/loop{number}", tmp_path / "image"], check=True)
    of_disk = {"id": unit.path, "device": f"/dev/loop{number}"}
    try:
        unit.limit_reads(Path(f"/sys/block/loop{number}/dev").read_text().strip(), 1_000_000)
        unit.spawn("dd", f"if=/dev/loop{number}", "of=/dev/null", "status=none").wait()
        agent = start_agent(ON)
        assert agent.fresh().value("container_fs_reads_bytes_total", **of_disk) >= MIB
    finally:
        subprocess.run(["losetup", "--detach", f"/dev/loop{number}"], check=True)
        wait_for(lambda: remove_loop_device(number))

    agent.wait(lambda metrics: not metrics.select(**of_disk), "its series to end")


@pytest.mark.skipif(not (IN_GUEST and LAYOUT == "v1"), reason="needs the v1 guest's disk and BFQ")
def test_a_disk_with_bfq_is_counted_without_a_limit(cgroups, start_agent):
    [disk] = [serial.parent for serial in Path("/sys/block").glob("vd*/serial")
              if serial.read_text() == "scratch0"]
    (disk / "queue/scheduler").write_text("bfq")
    unit = cgroups.container(["io"])
    unit.spawn("dd", f"if=/dev/{disk.name}", "of=/dev/null", "bs=64k", "count=100", "iflag=direct",
               "status=none").wait()
    metrics = start_agent(ON).fresh()

    assert [metrics.value(f"container_fs_{name}_total", id=unit.path, device=f"/dev/{disk.name}")
            for name in ("reads", "reads_bytes")] == [100, 100 << 16]
