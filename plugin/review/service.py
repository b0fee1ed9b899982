"""A backend command that stays running, and answers each JSON request with one JSON line."""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from qgis.core import QgsProcessingException
from qgis.PyQt.QtCore import QObject, QProcess, QProcessEnvironment

from ..launcher import SET_UP, command_line
from ..locations import backend_environment

Answer = dict[str, Any]
_WAIT_MS = 30_000  # a guess at the longest that a working backend takes to start and answer


class Service(QObject):
    """Requests are sent one at a time, so that an urgent one can go to the front of the queue.

    The process starts at the first request, and again at the first request after `close`.
    """

    def __init__(self, command: str, survey: Path) -> None:
        super().__init__()
        self._arguments = [command, "--", str(survey)]
        self._waiting: dict[object, tuple[Answer, Callable[[Answer], None]]] = {}
        self._answering: Callable[[Answer], None] | None = None
        self._process: QProcess | None = None
        self._problem = ""

    @property
    def busy(self) -> bool:
        return bool(self._answering)

    def ask(
        self,
        request: Answer,
        then: Callable[[Answer], None],
        key: object = None,
        first: bool = False,
    ) -> None:
        """Queue a request, replacing any with the same key. `then` is called with the answer."""
        self._waiting.pop(key, None)
        own = {key or object(): (request, then)}
        self._waiting = {**own, **self._waiting} if first else {**self._waiting, **own}
        self._send()

    def now(self, request: Answer) -> Answer:
        """Send a request ahead of the queue, and wait for its answer."""
        answers: list[Answer] = []
        self.ask(request, answers.append, first=True)
        self._wait(lambda: bool(answers))
        return answers[0] if answers else {"problem": "The backend did not answer."}

    def finish(self) -> bool:
        """Wait for every answer. False if they did not come."""
        self._wait(lambda: not self.busy)
        return not self.busy

    def forget(self) -> None:
        """Drop the requests that have not been sent."""
        self._waiting = {}

    def close(self) -> None:
        process, self._process = self._process, None
        self._waiting, self._answering, self._problem = {}, None, ""
        if process:
            process.blockSignals(True)
            process.kill()
            process.waitForFinished(_WAIT_MS)
            process.deleteLater()

    def _wait(self, until: Callable[[], bool]) -> None:
        while not until() and self._process and self._process.waitForReadyRead(_WAIT_MS):
            pass

    def _start(self) -> None:
        try:
            python, *arguments = command_line(self._arguments)
        except QgsProcessingException as error:
            self._problem = str(error)
            return
        environment = QProcessEnvironment()
        for name, value in backend_environment().items():
            environment.insert(name, value)
        self._process = process = QProcess(self)
        process.readyReadStandardOutput.connect(self._read)
        process.finished.connect(self._ended)
        process.errorOccurred.connect(self._ended)
        process.setProcessEnvironment(environment)
        process.setStandardErrorFile(QProcess.nullDevice())
        process.start(python, arguments)

    def _send(self) -> None:
        if self._waiting and not self._process and not self._problem:
            self._start()
        while self._waiting and not self._answering:
            request, then = self._waiting.pop(next(iter(self._waiting)))
            if self._process and not self._problem:
                self._answering = then
                self._process.write(json.dumps(request).encode() + b"\n")
            else:
                then({"problem": self._problem})

    def _read(self) -> None:
        while self._process and self._process.canReadLine():
            line = bytes(self._process.readLine())
            event = json.loads(line) if line.startswith(b'{"event"') else {"event": ""}
            if event["event"] == "error":
                self._problem = event["message"]
            elif event["event"] == "answer":
                self._answer(event)

    def _ended(self, *_: object) -> None:
        self._problem = self._problem or f"Skyfauna's backend stopped. {SET_UP}"
        self._answer({"problem": self._problem})

    def _answer(self, answer: Answer) -> None:
        then, self._answering = self._answering, None
        if then:
            then(answer)
        self._send()
