"""Drives Chromium with real input events, over its DevTools pipe."""

import base64
import contextlib
import fcntl
import json
import os
import select
import subprocess

from harness import PATIENCE, wait_for

FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
         "--disable-background-networking", "--disable-component-update", "--no-proxy-server",
         "--host-resolver-rules=MAP * ~NOTFOUND", "--window-size=1280,720",
         "--remote-debugging-pipe"]


class Browser:
    def __init__(self, directory):
        its_input, self.output = os.pipe()
        self.input, its_output = os.pipe()

        def place_pipes():
            moved = [fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, 10) for fd in (its_input, its_output)]
            os.dup2(moved[0], 3)
            os.dup2(moved[1], 4)

        self.process = subprocess.Popen(
            ["chromium", *FLAGS, f"--user-data-dir={directory}",
             *(["--no-sandbox"] if os.geteuid() == 0 else [])],
            preexec_fn=place_pipes, close_fds=False, stderr=subprocess.DEVNULL)
        os.close(its_input)
        os.close(its_output)
        self.unread, self.session, self.events = b"", {}, []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.close(self.output)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(10)
        self.process.kill()
        os.close(self.input)

    def receive(self):
        while b"\0" not in self.unread:
            assert select.select([self.input], [], [], 3 * PATIENCE)[0], "the browser is silent"
            more = os.read(self.input, 1 << 20)
            assert more, "the browser has exited"
            self.unread += more
        message, self.unread = self.unread.split(b"\0", 1)
        message = json.loads(message)
        self.events.append(message.get("method"))
        return message

    def call(self, method, **params):
        request = {"id": 1, "method": method, "params": params, **self.session}
        os.write(self.output, json.dumps(request).encode() + b"\0")
        while "id" not in (message := self.receive()):
            pass
        assert "error" not in message, message
        return message["result"]

    def open(self, path):
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", **target, flatten=True)
        self.call("Runtime.enable")
        self.call("Page.navigate", url=path.as_uri())
        wait_for(lambda: self.evaluate(
            "location.protocol == 'file:' && document.readyState == 'complete'"))

    def evaluate(self, expression):
        result = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in result, result
        return result["result"].get("value")

    def click(self, x, y):
        self.call("Input.dispatchMouseEvent", type="mouseMoved", x=x, y=y)
        for kind in ("mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", clickCount=1)

    def press(self, *keys):
        for key in keys:
            self.call("Input.dispatchKeyEvent", type="keyDown", key=key,
                      text=key if len(key) == 1 else "")
            self.call("Input.dispatchKeyEvent", type="keyUp", key=key)

    def screenshot(self, path):
        path.write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))
