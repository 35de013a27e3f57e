"""Real containers, whose root holds the static workloads and nothing else."""

import json
import subprocess
from pathlib import Path

from . import BUILD


class Runc:
    """One container. Without a state directory it uses runc's own."""

    def __init__(self, bundle, name, cgroup, command, state=None, shared=None):
        bundle = Path(bundle)
        (bundle / "rootfs").mkdir(parents=True)
        binds = {"/bin": BUILD / "tests/workloads", **({"/shared": shared} if shared else {})}
        (bundle / "config.json").write_text(json.dumps({
            "ociVersion": "1.0.2",
            "root": {"path": "rootfs"},
            "process": {"args": [str(word) for word in command], "cwd": "/", "env": ["PATH=/bin"]},
            "mounts": [{"destination": "/proc", "type": "proc", "source": "proc"},
                       {"destination": "/dev", "type": "tmpfs", "source": "tmpfs"},
                       *({"destination": inside, "source": str(outside), "options": ["bind"]}
                         for inside, outside in binds.items())],
            "linux": {"cgroupsPath": cgroup,
                      "namespaces": [{"type": kind} for kind in ("pid", "mount", "ipc")]},
        }))
        self.name = name
        self.runc = ["runc", *(["--root", str(state)] if state else [])]
        self.process = subprocess.Popen([*self.runc, "run", "--bundle", bundle, name], text=True,
                                        stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def check_running(self):
        if self.process.poll() is not None:
            raise SystemExit(f"runc could not keep the container {self.name} running; see above")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        subprocess.run([*self.runc, "delete", "--force", self.name], capture_output=True)
        with self.process:
            self.process.kill()
