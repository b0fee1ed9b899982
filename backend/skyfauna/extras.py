"""The libraries that only some commands need, and which pip's extras install."""

EXTRAS = {
    "accelerate": "train",
    "distributed": "cluster",
    "open_clip": "unireid",
    "pytorch_metric_learning": "unireid",
    "timm": "unireid",
}
"""By the name that is imported."""


def lacking(error: Exception) -> str | None:
    """The extra whose absence caused the error, if that is the cause."""
    return EXTRAS.get(error.name or "") if isinstance(error, ModuleNotFoundError) else None
