"""Headless Chromium, driven through its DevTools pipe with real clicks and keys."""

import base64
import json
import os
import select
import subprocess
from pathlib import Path
from typing import Any

from lab.netns import wait_for

KEY_CODES = {"Tab": 9, "Enter": 13}


class Browser:
    def __init__(self, directory: Path) -> None:
        child_input, self.to_browser = os.pipe()
        self.from_browser, child_output = os.pipe()
        flags = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
        flags += ["--remote-debugging-pipe", "--no-first-run", f"--user-data-dir={directory}"]
        script = f'exec chromium "$@" 3<&{child_input} 4>&{child_output}'
        self.process = subprocess.Popen(
            ["bash", "-c", script, "chromium", *flags],
            pass_fds=(child_input, child_output),
            stderr=subprocess.DEVNULL,
        )
        os.close(child_input)
        os.close(child_output)
        self.serial, self.unread, self.session = 0, b"", ""
        self.events: list[dict[str, Any]] = []
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", **target, flatten=True)["sessionId"]
        for domain in ("Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")
        self.resize(1280, 900)

    def call(self, method: str, **parameters: Any) -> Any:
        self.serial += 1
        message = {"id": self.serial, "method": method, "params": parameters}
        message |= {"sessionId": self.session} if self.session else {}
        os.write(self.to_browser, json.dumps(message).encode() + b"\0")
        while True:
            while b"\0" not in self.unread:
                is_ready = select.select([self.from_browser], [], [], 60)[0]
                if not (is_ready and (piece := os.read(self.from_browser, 1 << 20))):
                    raise TimeoutError(f"Chromium did not answer {method}")
                self.unread += piece
            text, _, self.unread = self.unread.partition(b"\0")
            if "error" in (answer := json.loads(text)):
                raise RuntimeError(f"{method}: {answer['error']}")
            if answer.get("id") == self.serial:
                return answer["result"]
            self.events.append(answer)

    def evaluate(self, expression: str) -> Any:
        """Returns the value, or None if the expression throws, as it does for a missing element."""
        result = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        return result["result"].get("value") if "exceptionDetails" not in result else None

    def open(self, url: str) -> None:
        self.call("Page.navigate", url=url)

    def resize(self, width: int, height: int) -> None:
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)

    def set_color_scheme(self, scheme: str) -> None:
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.call("Emulation.setEmulatedMedia", features=features)

    def text(self, selector: str = "body") -> str:
        return self.evaluate(f"document.querySelector({selector!r}).innerText") or ""

    def await_text(self, words: str, selector: str = "body") -> None:
        wait_for(lambda: words in self.text(selector), f"'{words}' in {selector}")

    def click(self, selector: str) -> None:
        element = f"document.querySelector({selector!r})"
        self.evaluate(f"{element}.scrollIntoView({{block: 'nearest'}})")
        box = self.evaluate(f"{element}.getBoundingClientRect().toJSON()")
        position = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
        for kind in ("mousePressed", "mouseReleased"):
            self.call(
                "Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **position
            )

    def press(self, key: str) -> None:
        event = {"key": key, "windowsVirtualKeyCode": KEY_CODES[key]}
        self.call("Input.dispatchKeyEvent", type="keyDown", text="\r" * (key == "Enter"), **event)
        self.call("Input.dispatchKeyEvent", type="keyUp", **event)

    def screenshot(self, path: Path) -> None:
        path.write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))

    def events_of(self, method: str) -> list[Any]:
        return [event["params"] for event in self.events if event.get("method") == method]

    def __enter__(self) -> "Browser":
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self.to_browser)
        os.close(self.from_browser)
        self.process.wait(30)
