"""The guest's side of the protocol in `src/code_mode/protocol.rs`."""

import os
from _thread import allocate_lock
from collections import deque

from ..wire import MAX_FRAME_BYTES, clean, frame, from_json, to_json, to_utf8

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

    from ..wire import Channel, Frame, Header


class Engine:
    """The connection to the host."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._pid = os.getpid()
        self._early: deque[Frame] = deque()
        self._sending = allocate_lock()

    def send(self, header: Header, text: str = "") -> None:
        """Safe from any thread, but refused in a forked child."""
        if os.getpid() != self._pid:
            raise RuntimeError("Only the script's own process can reach the host")
        whole = frame(header, to_utf8(text))
        if len(whole) > MAX_FRAME_BYTES:
            raise ValueError("Cannot hand over more than 64 MiB at once")
        with self._sending:
            self._channel.send(whole)

    def receive(self) -> Frame:
        """The next frame, beginning with those that `ask` set aside while it waited for its answer."""
        return self._early.popleft() if self._early else self._read()

    def _read(self) -> Frame:
        try:
            while (message := self._channel.take()) is None:
                self._channel.wait()
                self._channel.fill()
        except EOFError:
            os._exit(0)  # The host is gone.
        return message

    def ask(self, about: str, **question: object) -> Any:
        """Queries the host's catalogue of tools. The answer is the same in every replay, so it is not journaled."""
        cleaned = {key: clean(value) if isinstance(value, str) else value for key, value in question.items()}
        self.send({"type": "ask"}, to_json({"about": about, **cleaned}).decode())
        while (message := self._read())[0]["type"] != "answer":
            self._early.append(message)
        return from_json(message[1])

    def end(self, header: Header, text: str = "") -> NoReturn:
        """Reports the end, and waits to be killed, so no `finally` of the script runs. A forked child just exits."""
        if os.getpid() != self._pid:
            os._exit(int("failure" in header))
        self.send({"type": "end", **header}, text)
        while True:
            self._read()

    def fail(self, name: str, message: str, stack: str = "") -> NoReturn:
        """Ends the run with this error."""
        texts = {"name": name, "message": message, "stack": stack}
        self.end({"failure": {key: clean(text[: 1 << 20]) for key, text in texts.items()}})
