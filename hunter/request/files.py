"""Text files, however an editor saved them."""

import json
from pathlib import Path

from hunter.errors import UsageError
from hunter.request.values import MAX_SCRIPT_BYTES


def _too_large(path: Path, limit_bytes: int) -> UsageError:
    return UsageError(f"{path} is over the limit of {limit_bytes // 1024} KiB.")


def _read_bytes(path: Path, limit_bytes: int) -> bytes:
    try:
        if path.stat().st_size > limit_bytes:
            raise _too_large(path, limit_bytes)
        with path.open("rb") as file:
            data = file.read(limit_bytes + 1)  # a pipe has no size to check beforehand
    except (OSError, ValueError) as error:
        raise UsageError(f"Cannot read {path}: {getattr(error, 'strerror', error)}.") from None
    if len(data) > limit_bytes:
        raise _too_large(path, limit_bytes)
    return data


def read_text(path: Path, limit_bytes: int) -> str:
    """UTF-8, UTF-16 or UTF-32, without its byte-order mark and with LF line ends."""
    data = _read_bytes(path, limit_bytes)
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}, line {line}: this is not Unicode text. Save the file as UTF-8.") from None
    if "\0" in text:
        raise UsageError(f"{path} is not a text file. Save it as plain text in UTF-8.")
    text = text.lstrip("\ufeff").replace("\r\r\n", "\n").replace("\r\n", "\n")
    return text if "\n" in text else text.replace("\r", "\n")


def read_script(path: Path) -> str:
    """A startup script, in a form that Linux runs."""
    script = read_text(path, MAX_SCRIPT_BYTES)
    if len(script.encode()) > MAX_SCRIPT_BYTES:
        raise _too_large(path, MAX_SCRIPT_BYTES)
    if not script.strip():
        raise UsageError(f"The startup script {path} is empty.")
    return script
