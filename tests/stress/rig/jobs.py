"""Units by the thousand, with plain names, so that no other agent on the machine measures them."""

import os
import re
import subprocess

from harness import workload
from harness.cgroups import V2
from harness.pushing import only

PAGES = 16


class Jobs:
    """Cgroups named job-NUMBER. To an agent with `config`, the odd ones are containers of runc."""

    def __init__(self, cgroups, root):
        self.path = cgroups.make("jobs").path
        self.root, self.states = root, root / "run/runc"
        self.states.mkdir(parents=True)
        self.config = {"paths": {"root": str(root)},
                       "cgroups": {"include": [f"{self.path}/*"], **only(cgroups.path)}}

    def directory(self, number):
        return f"{V2}{self.path}/job-{number}"

    def register(self, numbers):
        for number in numbers:
            if number % 2:
                (self.states / f"job-{number}").mkdir()

    def forget(self, numbers):
        for number in numbers:
            if number % 2:
                (self.states / f"job-{number}").rmdir()

    def make(self, numbers):
        self.register(numbers)
        for number in numbers:
            os.mkdir(self.directory(number))

    def remove(self, numbers):
        for number in numbers:
            os.rmdir(self.directory(number))
        self.forget(numbers)

    def work(self, numbers, *options):
        """A process in each faults in PAGES pages."""
        subprocess.run([workload("visit"), str(PAGES), *options], check=True, text=True,
                       input="".join(f"{self.directory(number)}\n" for number in numbers))

    def come_and_go(self, numbers):
        """Each is made, works and is removed, in less than a millisecond. Call forget() later."""
        self.register(numbers)
        self.work(numbers, "-r")


def page_faults(text):
    """{number: count} for the jobs in a scrape; quicker than parsing all of it."""
    line = r'^container_perf_events_total\{.*event="page-faults",id=".*/job-(\d+)".* (\S+)$'
    return {int(number): float(value) for number, value in re.findall(line, text, re.MULTILINE)}
