"""Waits for a disk."""

import os
from pathlib import Path

import aggressors
import disks
import servers
from cases import case
from disks import MIB
from harness import IN_GUEST
from stage import SLOWNESS, VICTIM_CPU


def reader(stage, file=None):
    stage.extras("disk")
    return stage.timed_victim("-f", file or stage.disks.data("victim"), "-p", 500 * SLOWNESS,
                              "direct")


def blame_neighbour(stage, clock, start_hog):
    unloaded = stage.alone(clock)
    stage.expect("io", "neighbour", start_hog(), clock=clock, unloaded=unloaded)
    stage.measure()


@case(short=True)
def io_direct_reads(stage):
    stage.disks.data("hog")
    blame_neighbour(stage, reader(stage), lambda: aggressors.reader(stage))
    stage.facts["hurts"] = stage.cgroups["hog"].path


@case()
def io_never_alone(stage):
    """The hog is there first, so none of the victim's requests runs alone."""
    hog = aggressors.fio_direct(stage, "randwrite")
    stage.expect("io", "neighbour", hog, clock=reader(stage))
    stage.measure()


@case()
def io_postgres_fio(stage):
    stage.extras("disk")
    servers.postgres(stage, "--client", 1)
    blame_neighbour(stage, None, lambda: aggressors.fio_direct(stage, "randwrite"))


@case()
def io_postgres_dd(stage):
    stage.extras("disk")
    servers.postgres(stage, "--client", 1)
    blame_neighbour(stage, None, lambda: aggressors.dd_fsync(stage))


@case()
def io_redis_fio(stage):
    stage.extras("disk")
    servers.redis(stage, "--appendonly", "yes", "--appendfsync", "always")
    blame_neighbour(stage, None, lambda: aggressors.fio_direct(stage, "randread"))


@case()
def io_limit(stage):
    clock = reader(stage)
    unloaded = stage.alone(clock)
    stage.victim.limit_reads(stage.disks.number, 20)
    stage.expect("io", "quota", clock=clock, unloaded=unloaded)
    stage.measure()


@case(guest_only=True)
def io_limit_on_writeback(stage):
    """Only cgroup v2 limits writeback. The other writer dirties no pages, and is innocent."""
    stage.extras("disk")
    victim = stage.container("victim")
    victim.limit_memory(64 * MIB)
    Path(victim.file("io", "io.max")).write_text(f"{stage.disks.number} wbps={MIB}")
    stage.devices.callback(disks.drop_cache, stage.disks.data("dirty"))
    stage.start(victim, "sh", "-c", 'while dd if=/dev/zero of="$0" bs=1M count=128 status=none '
                "conv=notrunc; do :; done", stage.disks.data("dirty"), cpu=VICTIM_CPU)
    stage.stack.callback(Path(victim.file("io", "io.max")).write_text,
                         f"{stage.disks.number} wbps=max")
    aggressors.fio_direct(stage, "randwrite")
    stage.alone()
    stage.expect("io", "quota")
    stage.measure()


def own_filesystem(stage, kind):
    image = stage.directory / "image"
    with image.open("w") as file:
        os.posix_fallocate(file.fileno(), 0, 512 * MIB)
    return disks.filesystem(stage.devices, disks.loop(stage.devices, image), kind, stage.memory)


@case()
def io_writeback(stage):
    """The hog only dirties pages. A kernel thread writes them back when an innocent asks for it."""
    def start_hog():
        stage.start(stage.container("janitor"), "sh", "-c", 'while sync -f "$0"; do :; done', mount)
        return aggressors.fio(stage, mount / "dirty", "--rw=write", "--size=128M",
                              "--fallocate=none", "--invalidate=0")

    mount = own_filesystem(stage, "ext4")
    disks.run("dd", "if=/dev/zero", f"of={mount}/data", "bs=1M", "count=32", "oflag=direct")
    blame_neighbour(stage, reader(stage, mount / "data"), start_hog)


def shared_journal(stage, kind):
    mount = own_filesystem(stage, kind)
    stage.extras("disk")
    clock = stage.timed_victim("-f", mount / "log", "-p", 2000 * SLOWNESS, "fsync")
    blame_neighbour(stage, clock, lambda: aggressors.fio(
        stage, mount / "bulk", "--rw=write", "--size=128M", "--fallocate=none",
        f"--fsync={16 if IN_GUEST else 64}"))


@case()
def io_journal_ext4(stage):
    shared_journal(stage, "ext4")


@case()
def io_journal_xfs(stage):
    shared_journal(stage, "xfs")


@case()
def io_below_loop(stage):
    """The victim has its loop device to itself. The hog is on the disk below."""
    device = disks.loop(stage.devices, stage.disks.data("victim"))
    blame_neighbour(stage, reader(stage, device), lambda: aggressors.fio_direct(stage, "randread"))


@case(guest_only=True)
def io_device_mapper(stage):
    """Two volumes on one disk."""
    def volume(name, first):
        disks.run("dmsetup", "create", "--noudevsync", name, "--table",
                  f"0 {sectors} linear {disks.guest_disk(1)} {first}")
        stage.devices.callback(disks.run, "dmsetup", "remove", "--noudevsync", name)
        return "/dev/" + disks.run("dmsetup", "info", "-c", "--noheadings", "-o", "blkdevname",
                                   name)

    sectors = 128 * MIB // 512
    own, hogs = volume("victim", 0), volume("hog", sectors)
    blame_neighbour(stage, reader(stage, own), lambda: aggressors.reader(stage, hogs))
