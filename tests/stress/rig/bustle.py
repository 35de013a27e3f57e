"""A node on which every feature has something to do."""

import collections
import itertools
import os

from harness import workload
from harness.kubernetes import ApiServer, Node

PROFILES = "/push.v1.PusherService/Push"
PATHS = {"/api/v1/write", "/v1/metrics", PROFILES}


class Bustle:
    """Twenty steady units, two of which share a lock; jobs and pods come and go with step()."""

    def __init__(self, directory, cgroups, jobs, backend):
        self.jobs, self.numbers = jobs, itertools.count(20)
        self.api = ApiServer(directory / "api").start()
        self.node = Node(jobs.root, cgroups)
        self.pods, self.recent = collections.deque(), collections.deque()
        jobs.make(range(20))
        steady = [cgroups.make(f"jobs/job-{number}") for number in range(20)]
        for cgroup in steady[:2]:
            cgroup.spawn(workload("pwriter"), directory / "shared", 65536, 1e6, 5000)
        for cgroup in steady[2:]:
            cgroup.spawn(workload("burn"), "-s", 1e6, "-b", 100, "-i", 100_000)
        self.config = {**jobs.config, "profile": True, "textfile": str(directory / "node.prom"),
                       "kubernetes": {**self.api.config, "pod_labels": ["app"]},
                       "push": [backend.origin + path for path in sorted(PATHS)]}

    def step(self, job_count):
        numbers = list(itertools.islice(self.numbers, job_count))
        self.jobs.come_and_go(numbers)
        self.recent.append(numbers)
        if len(self.recent) > 10:
            self.jobs.forget(self.recent.popleft())
        return numbers

    def replace_pod(self, keep=3):
        pod = self.node.pod("shop", f"web-{next(self.numbers)}", {"app": "web"})
        self.api.pods.append(pod.report_started())
        self.api.send("ADDED", pod)
        self.pods.append((pod, pod.cgroup(), pod.link()))
        if len(self.pods) > keep:
            old, cgroup, link = self.pods.popleft()
            cgroup.remove()
            for directory in cgroup.dirs:
                os.rmdir(os.path.dirname(directory))
            link.unlink()
            self.api.pods.remove(old)
            self.api.send("DELETED", old)
        return pod

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.api.stop()
