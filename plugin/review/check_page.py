"""The Window page: the reviewer corrects random windows until the count is precise enough."""

from __future__ import annotations

import re
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from qgis.PyQt.QtCore import Qt, pyqtSignal
from qgis.PyQt.QtWidgets import QPushButton

from .mark_editor import EDGE_RULE, MarkEditor
from .marks import GOOD, Mark
from .message_card import Card
from .page import ReviewContext, button, counted, one_shot_timer, plain_label
from .progress import Progress, interval, percent
from .service import Answer, Service
from .survey_reader import ReviewError
from .target_dialog import TargetDialog

_MARGIN = 0.8  # body lengths around a window: enough to show all of an animal on its edge
_BREAK_S = 60  # no pause between actions adds more than this to the review time. A guess
_PREFETCH_MS = 30  # the delay that lets a window be drawn before the next are fetched. A guess
_TIGHTER = 0.1, 0.05, 0.03, 0.02, 0.01  # precisions offered after a stop: round numbers
_HELP = (
    "Click a wrong mark to remove it, and a missed animal to add it. A number key sets the class "
    f"of the mark under the pointer. Then press Enter.\n\n{EDGE_RULE}"
)


class CheckPage(MarkEditor):
    """Enter shows the next window at once. Its verdicts are saved when the backend answers."""

    stopped = pyqtSignal()
    """An accepted window has brought the check to its target."""
    job_asked = pyqtSignal(str)
    """The name of a background job that the user asked for."""

    def __init__(self, context: ReviewContext, checker: Service) -> None:
        super().__init__(
            context, "Accept", "Confirm that every animal in the frame has exactly one mark."
        )
        self.checker = checker
        self.window_shown: Answer | None = None
        self.progress: Answer = {}
        self._settings: Answer = {}
        self._asked: Answer = {}
        """Settings that the user has chosen, and the backend has not yet confirmed."""
        self._coming: list[Answer] = []
        self._unanswered: set[Any] = set()
        self._accepted: list[Any] = []
        self._undo_stack: list[list[Mark]] = []
        self._started_with: object = None
        self._actions, self._seconds, self._last = 0, 0.0, time.monotonic()
        self.meter, self._target = Progress(), button("", "", self._ask_target)
        self.command("T", self._ask_target)
        self.relearn = button(
            "Relearn, to finish sooner",
            "Train the detector on the windows checked so far, and detect again. Your work is "
            "kept.",
            partial(self.job_asked.emit, "Relearn"),
        )
        self.relearn.hide()
        for part in (self.meter, self.relearn, self._target, plain_label(_HELP)):
            self.side.addWidget(part)
        self.choices = {
            key: self._choice(key, text, action)
            for key, text, action in (
                ("R", "Write the report", partial(self.job_asked.emit, "Report")),
                ("G", "Go on", self._tighten),
                ("N", "No animal is in two images", partial(self.start, separate=True)),
                ("Y", "They overlap", self._overlapping),
                ("A", "Try again", self.start),
            )
        }
        self.card = Card(*self.choices.values())
        self.body.insertWidget(0, self.card, 1)
        self._prefetch_timer = one_shot_timer(self, self._prefetch)
        self.canvas.resized.connect(lambda: self._prefetch_timer.start(_PREFETCH_MS))
        self._target.setText("Target (T)")
        self._show_card("Getting ready…")

    def _choice(self, key: str, text: str, action: Callable[[], object]) -> QPushButton:
        made = button(f"{text} ({key})", "", partial(self.guarded, action), key == "R")
        self.command(key, lambda: made.isVisible() and action())
        return made

    def refresh(self) -> None:
        self._last = time.monotonic()
        if self._started_with != (self.survey.changes, self.survey.reviewer):
            self.start()
        else:
            self._show(self.window_shown)

    def leave(self) -> None:
        if self._unanswered and not self.checker.finish():
            self.checker.close()
            self._failed("The backend did not answer.")

    def start(self, **settings: Any) -> None:
        """Start or restart the check. The backend rereads the file, so pending rows are saved
        first.
        """
        self._asked.update(settings)
        if not self.isEnabled():
            return
        self.leave()
        self._started_with = self.survey.changes, self.survey.reviewer
        if settings or self.progress.get("state", "checking") == "checking":
            self._show_card("Getting ready…", "Choosing random windows to check.")
        request = {"do": "start", **self._asked, "reviewer": self.survey.reviewer}
        self.checker.ask(request, self._started, "start")

    def _started(self, answer: Answer) -> None:
        if self._saved(answer):
            self._asked = {}
            self._update(answer)

    def _saved(self, answer: Answer) -> bool:
        if not self.survey.has("reviews"):  # closed for another run. `refresh` will follow
            return False
        try:
            self.survey.append(answer.get("rows") or [])
        except ReviewError as error:
            answer = {"problem": str(error)}
        if "problem" in answer:
            self._failed(answer["problem"])
        return "problem" not in answer

    def _failed(self, problem: str) -> None:
        """Show a failure. The backend may now be ahead of the file, so the check must restart."""
        lost = len(self._unanswered)
        self.checker.forget()
        self._unanswered, self._coming, self.window_shown, self.progress = set(), [], None, {}
        self._accepted = self._accepted[: len(self._accepted) - lost]
        if "--separate" in problem:
            self._show_card(
                "Do the images overlap?",
                "The images have no georeference, so Skyfauna cannot tell whether an animal "
                "appears in more than one.",
                "NY",
            )
            return
        self.checker.close()
        self._asked = {}
        unsaved = f" {counted(lost, 'window')} must be checked again." if lost else ""
        self._show_card("The check has stopped", problem + unsaved, "A")

    def _overlapping(self) -> None:
        self._show_card(
            "Place the photos first",
            "An animal in two photos would be counted twice. Run Count animals again with a "
            "flight log or a height above ground, under the advanced parameters, so that the "
            "photos can be placed and their sightings linked. Until then you can use the Sheet "
            "and Images pages.",
            "A",
        )

    def _update(self, answer: Answer) -> None:
        self.progress, self._settings = answer["progress"], answer["settings"]
        what = " and ".join(self._settings.get("label") or ()) or "animals"
        self.meter.tell(self.progress, what)
        wanted = self.progress["precision"]
        self._target.setText(f"Target: {percent(wanted) if wanted else 'everything'} (T)")
        self._target.setToolTip("Change the precision, the class or the study area.")
        checking = self.progress["state"] == "checking"
        self.relearn.setVisible(checking and bool(self.progress.get("relearn")))
        self._coming = [one for one in answer["windows"] if one["window"] not in self._unanswered]
        if checking:
            self._show(self._coming[0] if self._coming else None)
        elif not self._unanswered:
            self._coming = []
            self._show(None)

    def _show_card(self, title: str, text: str = "", keys: str = "", colour: str = "") -> None:
        self.card.tell(title, text, *(self.choices[key] for key in keys), colour=colour)
        self.canvas.hide()
        self.card.show()
        self.accepting.setEnabled(False)

    def _show(self, window: Answer | None) -> None:
        """Show a window. If it is already shown and its marks are the same, unsaved clicks are
        kept.
        """
        shown, self.window_shown = self.window_shown, window
        if not window:
            self.canvas.look_at("")
            self.show_marks([])
            self._show_stop_card()
            return
        self.card.hide()
        self.canvas.show()
        self.accepting.setEnabled(True)
        if not shown or any(shown[name] != window[name] for name in ("window", "marks")):
            self.canvas.frame, self.animal_px = window["box"], window["animal_px"]
            self.canvas.look_at(window["image"], _with_margin(window))
            self._undo_stack, self._actions, self._seconds, self._last = [], 0, 0, time.monotonic()
            own = [Mark(one["box"], one["label"], one["id"]) for one in window["marks"]]
            around = [Mark(one["box"], one["label"], outside=True) for one in window["context"]]
            self.show_marks([*own, *around])
        elif not self.canvas.picture:
            self.canvas.fit()
        self._prefetch_timer.start(_PREFETCH_MS)

    def _show_stop_card(self) -> None:
        """With no window to show, say that the reviewer can stop, or should wait."""
        if not (progress := self.progress):
            return
        if progress["state"] == "checking" or self._unanswered:
            self._show_card("One moment…")
            return
        tighter = self._tighter() if progress["state"] == "stop" else None
        self.choices["G"].setText(f"Go on to {percent(tighter or 0)} (G)")
        sure = progress["low"] == progress["high"]
        count = f"{self.meter.total.text()}{'' if sure else f', {interval(progress)}'}."
        why = [
            re.sub(r"^You can stop: (.)", lambda m: m[1].upper(), one) for one in progress["words"]
        ]
        self._show_card(
            "You can stop",
            "\n".join([count, *why, "Every verdict is saved."]),
            "RG" if tighter else "R",
            GOOD,
        )

    def _tighter(self) -> float | None:
        reached = min(self.progress["precision"], self.progress["reached"] or 1)
        return next((share for share in _TIGHTER if share < reached), None)

    def _tighten(self) -> None:
        self.start(precision=self._tighter())

    def _ask_target(self) -> None:
        dialog = TargetDialog(self, {**self._settings, **self._asked}, self.context.classes.labels)
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.accepted.connect(lambda: self.start(**dialog.settings))
        dialog.open()

    def _prefetch(self) -> None:
        parts = [self.canvas.part(one["image"], _with_margin(one)) for one in self._coming]
        if self.isVisible() and self.isEnabled():
            self.context.pictures.fetch(parts)

    def guarded(self, action: Callable[[], object]) -> None:
        """Count and time every key press and click, for the estimate of the time left."""
        self._actions += 1
        self._seconds += min((now := time.monotonic()) - self._last, _BREAK_S)
        self._last = now
        super().guarded(action)

    def _edit(self, marks: list[Mark]) -> None:
        self._undo_stack.append(list(self.canvas.marks))
        self.show_marks(marks)

    def add(self, mark: Mark) -> None:
        self._edit([*self.canvas.marks, mark])

    def change(self, mark: Mark, label: str, removed: bool) -> None:
        new = [] if removed and mark.key is None else [replace(mark, label=label, removed=removed)]
        self._edit([*(one for one in self.canvas.marks if one is not mark), *new])

    def accept(self) -> None:
        if not (window := self.window_shown) or self.canvas.isHidden():
            return
        marks = [one for one in self.canvas.marks if not (one.removed or one.outside)]
        request = {
            "do": "accept",
            "window": window["window"],
            "marks": [{"id": one.key, "box": one.box, "label": one.label} for one in marks],
            "actions": self._actions,
            "seconds": round(self._seconds, 2),
        }
        self._unanswered.add(window["window"])
        self._accepted.append(window["window"])
        self._coming = [one for one in self._coming if one["window"] != window["window"]]
        self._show(self._coming[0] if self._coming else None)
        self.checker.ask(request, partial(self._answered, window["window"]))

    def _answered(self, window: Any, answer: Answer) -> None:
        if self._saved(answer):
            self._unanswered.discard(window)
            self._update(answer)
            if self.progress["state"] != "checking" and not self._unanswered:
                self.stopped.emit()

    def undo(self) -> None:
        if self._undo_stack and not self.canvas.isHidden():
            self.show_marks(self._undo_stack.pop())
            return
        self.checker.finish()
        if not self._accepted or not self.progress:
            self.said.emit("There is nothing to undo.")
            return
        window = self._accepted.pop()
        if self._saved(answer := self.checker.now({"do": "reopen", "window": window})):
            self._update(answer)


def _with_margin(window: Answer) -> list[float]:
    (x0, y0, x1, y1), spare = window["box"], _MARGIN * window["animal_px"]
    return [x0 - spare, y0 - spare, x1 + spare, y1 + spare]
