"""Optional libraries, and the pip extra that installs each."""

EXTRAS = {
    "accelerate": "train",
    "distributed": "cluster",
    "open_clip": "unireid",
    "pytorch_metric_learning": "unireid",
    "timm": "unireid",
}
"""The extra, by the library's import name."""


def lacking(error: Exception) -> str | None:
    """The extra to install, if the error is a failed import of an optional library."""
    return EXTRAS.get(error.name or "") if isinstance(error, ModuleNotFoundError) else None
