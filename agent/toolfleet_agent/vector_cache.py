"""A file that keeps tools' vectors between processes."""

import contextlib
import tempfile
import zipfile
from pathlib import Path

import numpy as np

from toolfleet_agent.embeddings import Vectors

_CACHED = 20_000


def read(cache: Path) -> dict[str, Vectors]:
    try:
        with np.load(cache) as stored:
            return dict(zip(stored["keys"].tolist(), stored["vectors"], strict=True))
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        return {}


def write(cache: Path, known: dict[str, Vectors]) -> None:
    keys = list(known)[-_CACHED:]
    with contextlib.suppress(OSError):  # a cache that cannot be written only costs time
        cache.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=cache.parent, delete=False) as file:
            np.savez(file, keys=keys, vectors=np.array([known[key] for key in keys]))
        Path(file.name).replace(cache)
