"""Pictures as the detector saw them, from a backend that stays running while they are wanted."""

from __future__ import annotations

import base64
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from qgis.core import QgsProcessingException
from qgis.PyQt.QtCore import QObject, QProcess, QProcessEnvironment
from qgis.PyQt.QtGui import QPixmap

from ..launcher import SET_UP, command_line
from ..locations import backend_environment

Answer = dict[str, Any]
_WAIT_MS, _MARGIN = 8000, 0.6


def surroundings(box: Sequence[float], margin: float = _MARGIN) -> list[float]:
    x, y = (box[0] + box[2]) / 2, (box[1] + box[3]) / 2
    half = max(box[2] - box[0], box[3] - box[1], 4) * (0.5 + margin)
    return [x - half, y - half, x + half, y + half]


def pixmap_of(answer: Answer) -> QPixmap:
    pixmap = QPixmap()
    pixmap.loadFromData(base64.b64decode(answer["jpeg"]))
    return pixmap


class Pictures(QObject):
    """One request is with the backend at a time, so that a newer one can overtake the rest."""

    def __init__(self, survey: Path) -> None:
        super().__init__()
        self._waiting: dict[object, tuple[Answer, Callable[[Answer], None]]] = {}
        self._answering: Callable[[Answer], None] | None = None
        self._problem = ""
        self._process = QProcess(self)
        self._process.readyReadStandardOutput.connect(self._read)
        self._process.finished.connect(self._ended)
        self._process.errorOccurred.connect(self._ended)
        try:
            python, *arguments = command_line(["view", "--", str(survey)])
        except QgsProcessingException as error:
            self._problem = str(error)
            return
        environment = QProcessEnvironment()
        for name, value in backend_environment(Path(python)).items():
            environment.insert(name, value)
        self._process.setProcessEnvironment(environment)
        self._process.setStandardErrorFile(QProcess.nullDevice())
        self._process.start(python, arguments)

    def ask(
        self, key: object, request: Answer, then: Callable[[Answer], None], first: bool = False
    ) -> None:
        """It takes the place of any waiting request with the same key."""
        self._waiting.pop(key, None)
        own = {key: (request, then)}
        self._waiting = {**own, **self._waiting} if first else {**self._waiting, **own}
        self._send()

    def now(self, request: Answer) -> Answer:
        answers: list[Answer] = []
        self.ask(object(), request, answers.append, first=True)
        while not answers and self._process.waitForReadyRead(_WAIT_MS):
            pass
        return answers[0] if answers else {"problem": "The backend did not answer."}

    def forget(self, kind: str) -> None:
        """Drop the waiting requests whose keys begin with this."""
        self._waiting = {
            k: v for k, v in self._waiting.items() if not (isinstance(k, tuple) and k[0] == kind)
        }

    def close(self) -> None:
        self._waiting, self._answering, self._problem = {}, None, "The review is closed."
        self._process.kill()
        self._process.waitForFinished(_WAIT_MS)

    def _send(self) -> None:
        while self._waiting and not self._answering:
            request, then = self._waiting.pop(next(iter(self._waiting)))
            if self._problem:
                then({"problem": self._problem})
            else:
                self._answering = then
                self._process.write(json.dumps(request).encode() + b"\n")

    def _read(self) -> None:
        while self._process.canReadLine():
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
        self._send()
        if then:
            then(answer)
