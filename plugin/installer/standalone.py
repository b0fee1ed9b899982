"""Download the standalone Python, and verify its hash."""

from __future__ import annotations

import hashlib
import ssl
import threading
from collections.abc import Mapping
from concurrent.futures import Future, wait
from http.client import HTTPException
from pathlib import Path
from urllib import request
from urllib.parse import quote, urlsplit

from qgis.core import QgsFeedback, QgsProcessingException

from ..processes import CANCELLED, POLL_S
from . import pins

MIRROR = "UV_PYTHON_INSTALL_MIRROR"  # uv's own variable, which some institutions already set
_SILENCE_S = 60  # after this long with no data, the download has failed. A guess
_LARGEST_BYTES = 200_000_000  # several times the size of the largest archive


def archive(
    target: str,
    cache: Path,
    environment: Mapping[str, str],
    authorities: str,
    feedback: QgsFeedback,
) -> Path:
    """`authorities` are certificates to trust beside the system's. Raises OSError on failure."""
    file, expected = cache / pins.python_archive(target), pins.PYTHON_SHA256[target]
    if file.exists() and hashlib.sha256(file.read_bytes()).hexdigest() == expected:
        return file
    causes = []
    for mirror in [environment[MIRROR]] if environment.get(MIRROR) else pins.PYTHON_MIRRORS:
        url = f"{mirror.rstrip('/')}/{pins.PYTHON_BUILD}/{quote(file.name)}"
        try:
            content = _download(url, _opener(url, environment, authorities), feedback)
        except (OSError, HTTPException, ValueError) as error:
            causes.append(f"{url}: {error}")
            continue
        if hashlib.sha256(content).hexdigest() == expected:
            file.write_bytes(content)
            return file
        causes.append(f"{url}: hash mismatch")
    raise OSError("\n".join(causes))


def _opener(url: str, environment: Mapping[str, str], authorities: str) -> request.OpenerDirector:
    named = {
        name.lower().removesuffix("_proxy"): value
        for name, value in environment.items()
        if name.lower().endswith("_proxy")
    }
    direct = request.proxy_bypass_environment(urlsplit(url).netloc, named)  # type: ignore[attr-defined]
    context = ssl.create_default_context()
    if authorities:
        context.load_verify_locations(cadata=authorities)
    # Accept an institution's own CA certificate that lacks some extensions, as QGIS and uv do.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    proxies = {} if direct else {**request.getproxies(), **named}
    return request.build_opener(
        request.ProxyHandler(proxies), request.HTTPSHandler(context=context)
    )


def _download(url: str, opener: request.OpenerDirector, feedback: QgsFeedback) -> bytes:
    """A thread does the download, so a cancel need not wait for the server."""
    content: Future[bytes] = Future()

    def read() -> None:
        try:
            with opener.open(url, timeout=_SILENCE_S) as response:
                content.set_result(response.read(_LARGEST_BYTES))
        except Exception as error:  # raised again below
            content.set_exception(error)

    threading.Thread(target=read, daemon=True).start()
    while not wait([content], POLL_S).done:
        if feedback.isCanceled():
            raise QgsProcessingException(CANCELLED)
    return content.result()
