"""This very version of the hunter, however it was installed: its fingerprint, and a copy to send."""

import functools
import hashlib
import io
import tarfile
from importlib import metadata
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
_NAME = "gpu-hunter"


def _files() -> dict[str, bytes]:
    kinds = (".py", ".sh", ".sql", ".toml", ".csv")
    paths = sorted(path for path in _PACKAGE.rglob("[!.]*") if path.suffix in kinds)
    return {f"hunter/{path.relative_to(_PACKAGE)}": path.read_bytes() for path in paths}


@functools.cache
def fingerprint() -> str:
    """It goes by the files, since every checkout has the same version number."""
    digest = hashlib.sha256()
    for name, content in _files().items():
        digest.update(f"{name}\0{len(content)}\0".encode() + content)
    return digest.hexdigest()[:16]


def requirements() -> list[str]:
    return [each for each in metadata.requires(_NAME) or () if "extra ==" not in each]


def packed() -> bytes:
    """A .tar.gz that runs from wherever it is unpacked."""
    about = metadata.distribution(_NAME)
    files = _files()
    files[f"gpu_hunter-{about.version}.dist-info/METADATA"] = (about.read_text("METADATA") or "").encode()
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return buffer.getvalue()
