"""Headless Chromium, driven through chromedriver's WebDriver protocol."""

import base64
import contextlib
import http.client
import json
import os
import re
import shutil
import subprocess

import pytest

needs_browser = pytest.mark.skipif(
    not (shutil.which("chromium") and shutil.which("chromedriver")), reason="needs chromium and chromium-driver"
)

_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)


class Browser:
    def __init__(self, port, profile):
        self._port, self._session = port, ""
        flags = [*_FLAGS.split(), f"--user-data-dir={profile}", *(["--no-sandbox"] if os.geteuid() == 0 else [])]
        wishes = {
            "goog:chromeOptions": {"binary": shutil.which("chromium"), "args": flags},
            "goog:loggingPrefs": {"browser": "ALL", "performance": "ALL"},
        }
        self._session = "/" + self.call("", capabilities={"alwaysMatch": wishes})["sessionId"]

    def call(self, path, method="POST", **body):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self._port, timeout=120)) as connection:
            connection.request(method, f"/session{self._session}{path}", json.dumps(body) if method == "POST" else None)
            response = connection.getresponse()
            value = json.load(response)["value"]
        assert response.status == 200, value
        return value

    def open(self, path):
        self.call("/url", url="about:blank")
        self.requests()  # Drops those of the browser's start page.
        self.call("/url", url=path.absolute().as_uri())

    def evaluate(self, script):
        return self.call("/execute/sync", script=script, args=[])

    def console(self):
        return self.call("/se/log", type="browser")

    def requests(self):
        events = [json.loads(entry["message"])["message"] for entry in self.call("/se/log", type="performance")]
        return [event["params"]["request"]["url"] for event in events if event["method"] == "Network.requestWillBeSent"]

    def screenshot(self):
        return base64.b64decode(self.call("/screenshot", "GET"))


@contextlib.contextmanager
def browser(profile):
    with subprocess.Popen(["chromedriver", "--port=0"], stdout=subprocess.PIPE, text=True) as driver:
        try:
            port = next(found[1] for line in driver.stdout if (found := re.search(r"successfully on port (\d+)", line)))
            page = Browser(int(port), profile)
            try:
                yield page
            finally:
                page.call("", "DELETE")
        finally:
            driver.terminate()
