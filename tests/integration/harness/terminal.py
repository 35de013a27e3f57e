"""`top` in a real terminal, whose screen a test reads."""

import re
import shlex
import subprocess
import time

from . import CGMETER, wait_for


class Terminal:
    """`top` in a tmux server of our own."""

    def __init__(self, directory, *arguments, environment=()):
        self.tmux = ["tmux", "-u", "-S", directory / f"tmux{time.time_ns() % 10**6}",
                     "-f", "/dev/null"]
        command = shlex.join(["env", "LC_ALL=C.UTF-8", "TZ=UTC", *environment, str(CGMETER), "top",
                              *map(str, arguments)])
        self.run("new-session", "-d", "-x", "80", "-y", "24",
                 f"{command}; echo exit status $?; sleep 600")

    def run(self, *arguments):
        return subprocess.check_output([*self.tmux, *arguments], text=True)

    def press(self, *keys):
        self.run("send-keys", "--", *keys)

    def shows(self, pattern, *options):
        def screen():
            return self.run("capture-pane", "-p", *options)
        return wait_for(lambda: re.search(pattern, screen(), re.M),
                        lambda: f"{pattern} in\n{screen()}")

    def quit(self):
        self.press("q")
        self.shows("exit status 0")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.run("kill-server")
