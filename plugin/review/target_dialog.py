"""The dialog for the check's target: the precision, the class and the study area."""

from __future__ import annotations

from collections.abc import Sequence

from qgis.gui import QgsFileWidget
from qgis.PyQt.QtWidgets import (
    QCheckBox,
    QComboBox,
    QDialog,
    QDialogButtonBox,
    QDoubleSpinBox,
    QFormLayout,
    QWidget,
)

from .page import plain_label
from .service import Answer


class TargetDialog(QDialog):
    def __init__(self, parent: QWidget, settings: Answer, labels: Sequence[str]) -> None:
        super().__init__(parent)
        self.setWindowTitle("What to count")
        self.precision, self.label = QDoubleSpinBox(), QComboBox()
        self.precision.setRange(0, 50)
        self.precision.setSpecialValueText("Check everything")
        self.precision.setDecimals(1)
        self.precision.setPrefix("±")
        self.precision.setSuffix("%")
        self.precision.setValue(100 * settings.get("precision", 0.05))
        chosen = list(settings.get("label") or ())
        for own in dict.fromkeys([tuple(chosen), (), *((label,) for label in labels)]):
            self.label.addItem(" and ".join(own) or "All animals", list(own))
        self.area = QgsFileWidget()
        now = "As before" if settings.get("sections") else "All that was surveyed"
        self.area.lineEdit().setPlaceholderText(now)
        self.area.setToolTip("A file of polygons. Only the ground inside them is checked.")
        kinds = QDialogButtonBox.StandardButton.Ok | QDialogButtonBox.StandardButton.Cancel
        buttons, form = QDialogButtonBox(kinds), QFormLayout(self)
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        form.addRow("Precision", self.precision)
        form.addRow("Count", self.label)
        form.addRow("Study area", self.area)
        self.everywhere = QCheckBox("All that was surveyed")
        self.separate = QCheckBox("Images with no georeference do not overlap")
        self.separate.setChecked(bool(settings.get("separate")))
        for box, name in ((self.everywhere, "sections"), (self.separate, "separate")):
            if settings.get(name):
                form.addRow("", box)
        form.addRow(plain_label("The windows that you have checked are kept."))
        form.addRow(buttons)
        self.precision.selectAll()

    @property
    def settings(self) -> Answer:
        return {
            "precision": round(self.precision.value() / 100, 4),
            "label": self.label.currentData() or [],
            "study_area": "" if self.everywhere.isChecked() else self.area.filePath() or None,
            "separate": self.separate.isChecked(),
        }
