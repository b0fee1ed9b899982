"""What the algorithms announce to QGIS's window, which does not exist under qgis_process."""

from qgis.PyQt.QtCore import QObject, pyqtSignal


class Signals(QObject):
    set_up = pyqtSignal()
    """Set up has finished."""
    counted = pyqtSignal(object, str)
    """Count animals has finished. It carries the survey's file, and the count in words."""
    superseded = pyqtSignal(object)
    """A survey's file has been copied, and work goes on in the copy."""


SIGNALS = Signals()
