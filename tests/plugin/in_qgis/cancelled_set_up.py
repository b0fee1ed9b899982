"""Cancel the set-up once pip is at work."""

import shutil
import subprocess

from qgis.core import QgsProcessingException
from session import Loud, report, run

from skyfauna_qgis.plugin.locations import backend_python, own_folder  # isort: skip


class Impatient(Loud):
    def pushConsoleInfo(self, info):
        self.cancel()


try:
    run("setup", Impatient())
except QgsProcessingException as error:
    left = subprocess.run(["pgrep", "-f", str(own_folder())]).returncode == 0
    begun, used = own_folder().exists(), own_folder() in backend_python().parents
    shutil.rmtree(own_folder())
    report(message=str(error), left=left, begun=begun, used=used)
