"""One incident's containers, the answer that is expected, and the measurement."""

import contextlib
import math
import os
import select
import subprocess
import sys
import time
from pathlib import Path

import disks
import usage
from clock import Clock
from harness import BUILD, IN_GUEST, PATIENCE, wait_for, workload
from harness.cgroups import V2, CgroupTree

OTHER_CPU, VICTIM_CPU = min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))
PROGRAMS = Path(__file__).resolve().with_name("programs")
BUILT = BUILD / "tests/incidents"
PYTHON = [sys.executable, "-I", "-S"]
CONTROLLERS = ["cpu", "memory", "io"]
# Pauses are this much longer on an emulated CPU, so that what is light stays light.
SLOWNESS = 10 if IN_GUEST else 1
SECONDS, SETTLE_SECONDS, ALONE_SECONDS = (8, 3, 2) if IN_GUEST else (4, 0.5, 1)
# An emulated CPU stalls while the programs that have just started are translated.
WARM_UP_SECONDS = 2 if IN_GUEST else 0
# History is kept in frames of a second, and a range takes in those whose middle is in it.
FRAME_SECONDS = 1
# A hog that could outlive the suite's cgroups, or starve the machine, ends after this time.
BOUNDED_SECONDS = math.ceil(2 * SETTLE_SECONDS + FRAME_SECONDS + SECONDS + 2)
SAMPLE_SECONDS = 0.2 if IN_GUEST else 0.05


class Stage:
    """`facts` becomes NAME.json, which is all that the score needs beside the recording."""

    def __init__(self, stack, name, shared, agent):
        self.name, self.stack, self.disks, self.agent = name, stack, shared, agent
        # Undone after the processes that use them have gone.
        self.devices = stack.enter_context(contextlib.ExitStack())
        self.directory = disks.directory(self.devices, shared.directory)
        self.memory = disks.directory(self.devices, shared.memory)
        self.log = stack.enter_context(open(self.memory / "log", "a+"))
        self.tree = stack.enter_context(CgroupTree())
        self.tree.outweigh_the_rest()
        # All at once: one that is stuck behind another could not exit.
        stack.callback(lambda: [process.kill() for process in self.tree.processes])
        self.cgroups, self.lasting, self.clocks = {}, [], []
        self.victim = None
        self.facts = {"expected": []}

    def cgroup(self, role, relative, controllers=CONTROLLERS):
        cgroup = self.cgroups[role] = self.tree.make(relative, controllers)
        # Cgroup v1 counts a disk's requests only once somebody has written a limit for it.
        cgroup.limit_reads(self.disks.number, None)
        if role == "victim":
            self.victim = cgroup
        return cgroup

    def container(self, role, controllers=CONTROLLERS):
        """Its name is this incident's alone, since what is usual for a unit goes by its name."""
        return self.cgroups.get(role) or self.cgroup(role, f"runc-{self.name}-{role}.scope",
                                                     controllers)

    def start(self, cgroup, *command, cpu=OTHER_CPU, **popen):
        """A process that has to last to the end of the measurement."""
        popen = {"stdout": subprocess.DEVNULL, "stderr": self.log, "cwd": self.memory, **popen}
        process = cgroup.spawn(*command, cpus=[cpu], **popen)
        self.lasting.append(process)
        return process

    def start_ready(self, cgroup, *command, **options):
        """Returns once it has printed `ready`."""
        output = self.start(cgroup, *command, stdout=subprocess.PIPE, **options).stdout
        if not select.select([output], [], [], PATIENCE)[0] or output.readline() != "ready\n":
            raise RuntimeError(f"{command[0]} did not get ready: {self.errors()}")

    def waiter(self, cgroup, *arguments, cpu=OTHER_CPU, program=None):
        """Returns its clock, once it has begun its first step."""
        clock = Clock(self.memory / f"clock-{len(self.lasting)}")
        process = self.start(cgroup, program or workload("waiter"), "-c", clock.path, *arguments,
                             cpu=cpu)
        wait_for(lambda: clock.has_begun() or process.poll() is not None, "a waiter to begin")
        return clock

    def timed_victim(self, *arguments, **options):
        return self.waiter(self.container("victim"), *arguments, cpu=VICTIM_CPU, **options)

    def start_in_root(self, *command, cpu=OTHER_CPU):
        """A process of the host, in the root cgroup. It should end by itself too."""
        words = [workload("enter"), cpu, V2, "--", *command]
        process = subprocess.Popen([str(word) for word in words], stdout=subprocess.DEVNULL)
        self.tree.processes.append(process)
        self.lasting.append(process)

    def renamed(self, program, name):
        """The program, for a process that goes by that name."""
        (self.memory / name).symlink_to(program)
        return self.memory / name

    def extras(self, decoy="memory", decoy_mib=192):
        """A light, chatty bystander on the victim's CPU and disk, and a decoy on neither.

        The decoy always holds memory. It can also use most of the other "cpu", or another "disk".
        """
        bystander = self.container("bystander")
        self.waiter(bystander, "-l", self.memory / "own.lock", "-u", 10, "-p", 10_000 * SLOWNESS,
                    "flock", "spin", cpu=VICTIM_CPU)
        self.waiter(bystander, "-f", self.disks.data("bystander"), "-p", 20_000 * SLOWNESS,
                    "direct", cpu=VICTIM_CPU)
        unit = self.container("decoy")
        busy = 9000 if decoy == "cpu" else 1500
        self.start_ready(unit, workload("burn"), "-m", decoy_mib, "-b", busy, "-i", 10_000 - busy,
                         "-w")
        print(file=self.lasting[-1].stdin, flush=True)
        if decoy == "disk":
            unit.limit_reads(disks.number_of(self.disks.other), None)
            self.waiter(unit, "-f", self.disks.other, "-b", disks.MIB // (16 if IN_GUEST else 1),
                        "-p", 500 * SLOWNESS, "direct")

    def alone(self, clock=None):
        """Lets the victim run undisturbed. Returns what one of its steps waits meanwhile."""
        if clock:
            time.sleep(WARM_UP_SECONDS)
        first = clock and clock.read()
        time.sleep(ALONE_SECONDS)
        if clock:
            last = clock.read()
            return max(last["waited"] - first["waited"], 0) / max(last["steps"] - first["steps"], 1)

    def expect(self, resource, cause, *culprits, name=None, clock=None, unloaded=0):
        """Any of the culprits is right. `name` is a culprit that is no container.

        `unloaded` is what each of the victim's steps would have waited anyway.
        """
        finding = {"resource": resource, "cause": cause, "name": name, "unloaded": unloaded,
                   "culprits": [culprit.path for culprit in culprits], "clock": []}
        self.facts["expected"].append(finding)
        if clock:
            self.clocks.append((clock, finding["clock"]))

    def expect_root(self, resource, cause, *culprits):
        """The last link of the chain."""
        self.facts["root"] = {"resource": resource, "cause": cause, "name": None,
                              "culprits": [culprit.path for culprit in culprits]}

    def errors(self):
        self.log.seek(0)
        return self.log.read()[-2000:].strip()

    def watch(self, until):
        while True:
            for clock, samples in self.clocks:
                samples.append(clock.read())
            if time.time() >= until:
                return
            time.sleep(max(min(SAMPLE_SECONDS, until - time.time()), 0))

    def measure(self, midway=None, lists_idle=False):
        """Calls midway() when half of the range has passed.

        Only a full reading lists a unit that never waits, and the range is shorter than the
        interval. With lists_idle, a command asks for one.
        """
        since = math.ceil((time.time() + SETTLE_SECONDS) / FRAME_SECONDS) * FRAME_SECONDS
        until = since + SECONDS
        self.watch(since)
        first = {role: usage.read(cgroup) for role, cgroup in self.cgroups.items()}
        if lists_idle:
            self.watch(since + SECONDS / 2)
            self.agent.ask("stat", "--duration", "100ms")
        if midway:
            self.watch(since + SECONDS / 2)
            self.facts["midway"] = time.time()
            midway()
        self.watch(until)
        self.facts.update(since=since, until=until, victim=self.victim.path, units={
            role: {"id": cgroup.path, **usage.between(first[role], usage.read(cgroup))}
            for role, cgroup in self.cgroups.items()})
        self.watch(until + SETTLE_SECONDS)
        for process in self.lasting:
            if process.poll() is not None:
                raise RuntimeError(f"{' '.join(process.args[process.args.index('--') + 1:])} "
                                   f"ended early with {process.returncode}: {self.errors()}")
