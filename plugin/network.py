"""QGIS's web proxy and certificate authorities, in the form that other programs read."""

from __future__ import annotations

import hashlib
import tempfile
from pathlib import Path
from urllib.parse import quote, urlsplit

from qgis.core import QgsApplication, QgsNetworkAccessManager
from qgis.PyQt.QtNetwork import QNetworkProxy

_WEB_PROXIES = QNetworkProxy.ProxyType.HttpProxy, QNetworkProxy.ProxyType.HttpCachingProxy
_BUNDLES = "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT"


def with_qgis_settings(environment: dict[str, str], folder: Path) -> dict[str, str]:
    """Add QGIS's proxy and certificates to an environment. A CA bundle may go into `folder`."""
    return {**environment, **_proxy(environment), **_bundle(environment, folder)}


def authorities() -> str:
    """Every certificate authority that QGIS trusts, including the system's, as PEM text."""
    return bytes(QgsApplication.authManager().trustedCaCertsPemText()).decode()


def _proxy(environment: dict[str, str]) -> dict[str, str]:
    """QGIS's proxy as environment variables, unless the environment already names a proxy."""
    manager = QgsNetworkAccessManager.instance()
    given = {name.lower(): value for name, value in environment.items()}
    proxy = manager.fallbackProxy()
    if proxy.type() not in _WEB_PROXIES or not proxy.hostName() or "https_proxy" in given:
        return {}
    login = f"{quote(proxy.user(), '')}:{quote(proxy.password(), '')}@" if proxy.user() else ""
    address = f"http://{login}{proxy.hostName()}:{proxy.port()}"
    # QGIS's exceptions are URL prefixes, and NO_PROXY takes host names.
    starts = [*manager.noProxyList(), *manager.excludeList()]
    hosts = [urlsplit(start if "//" in start else f"//{start}").hostname for start in starts]
    direct = ",".join(filter(None, [given.get("no_proxy"), *hosts]))
    settings = {"HTTP_PROXY": address, "HTTPS_PROXY": address, "NO_PROXY": direct}
    return {
        **settings,
        **{name: settings[name.upper()] for name in environment if name.upper() in settings},
    }


def _bundle(environment: dict[str, str], folder: Path) -> dict[str, str]:
    """A CA bundle, only if the user added an authority to QGIS: it replaces the system's store."""
    manager = QgsApplication.authManager()
    if manager.isDisabled() or not (manager.databaseCAs() or manager.extraFileCAs()):
        return {}
    given = {Path(environment[name]) for name in _BUNDLES if name in environment}
    parts = [file.read_bytes() for file in sorted(given) if file.is_file()]
    content = b"\n".join([authorities().encode(), *parts])
    file = folder / f"authorities-{hashlib.sha256(content).hexdigest()[:8]}.pem"
    if not file.exists():
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=folder, delete=False) as draft:
            draft.write(content)
        Path(draft.name).replace(file)
    return dict.fromkeys(_BUNDLES, str(file))
