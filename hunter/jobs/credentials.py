"""Telling which files of a folder must stay on this computer. The machine may be a stranger's."""

import os
import re
from pathlib import Path

# Matched against the end of a path.
_CREDENTIALS = re.compile(
    r"""(^|/)(
        \.(ssh|aws|azure|gnupg|kube|oci)/.*
      | \.(docker/config\.json|huggingface/token|cache/huggingface/\w*tokens?|config/(gcloud|gh|vastai)/.*)
      | [._]netrc | \.(git-credentials|pypirc|pgpass|my\.cnf|s3cfg|boto|dockercfg|databrickscfg|vault-token)
      | \.(envrc|modal\.toml|comet\.config) | \.?vast_api_key | \.dvc/config\.local | \.passwd-s3fs
      | \.env(\.(?!example$|sample$|template$|dist$)[\w.-]+)? | (?!example|sample|template)[\w-]+\.env
      | id_(rsa|dsa|ecdsa|ed25519) | google_compute_engine | kubeconfig(\.ya?ml)? | rclone\.conf
      | kaggle\.json | credentials(\.(json|toml|ya?ml|db|csv))? | application_default_credentials\.json
      | client_secrets?[^/]*\.json | secrets\.(toml|ya?ml|json) | [^/]*accessKeys\.csv | stored_tokens
      | [^/]*\.(p12|pfx|jks|keystore|ppk|tfstate|tfstate\.backup)
    )$""",
    re.VERBOSE,
)
# A key's header needs its body after it, as code that reads keys has the header too.
_KEYS = (
    (b"PRIVATE KEY", rb"-----BEGIN [A-Z0-9 ]*PRIVATE KEY( BLOCK)?-----(?s:.{0,200}?)[A-Za-z0-9+/]{40}"),
    (b"PuTTY-User-Key-File", rb"PuTTY-User-Key-File-\d: "),
    (b"AGE-SECRET-KEY-1", rb"AGE-SECRET-KEY-1[A-Z0-9]{58}"),
    (b"aws_secret_access_key", rb"(?m)^aws_secret_access_key *= *[A-Za-z0-9+/]{40}\s"),
    (b"client-key-data", rb"client-key-data: *[A-Za-z0-9+/]{40}"),
    (b'"refresh_token"', rb'"refresh_token": *"1/'),
)
# Files that are secret only with something in them, by the end of their path.
_TELLTALES = {
    ".json": rb'"type":\s*"(service_account|authorized_user)"',
    ".npmrc": rb"(_authToken|_auth|_password) *= *[^$\s]",
    "pip.conf": rb"://[^/\s:]+:[^/\s]+@",
    ".git/config": rb"https?://[^/\s]+@|(?i:authorization:)",
}
_HARMLESS = re.compile(
    r"""\.(python-version|tool-versions|nvmrc|node-version|ruby-version|editorconfig|project-root|here
      |git(ignore|attributes|modules|keep)|keep|dockerignore|dvcignore|gcloudignore|github|flake8|pylintrc
      |coveragerc|clang-(format|tidy)|bazel(rc|version)|pre-commit-config\.ya?ml|(ruff|mise)\.toml
      |(isort\.cfg|mypy\.ini|style\.yapf)|env\.(example|sample|template|dist)|zarray|zattrs|zgroup|zmetadata)""",
    re.VERBOSE,
)


def named_in_environment() -> set[Path]:
    variables = ("GOOGLE_APPLICATION_CREDENTIALS", "CLOUDSDK_CONFIG", "KUBECONFIG")
    named = [os.environ.get(name) for name in variables]
    return {Path(path).expanduser().resolve() for path in (*named, "~/.config/gcloud") if path}


def has_secret_name(name: str) -> bool:
    return bool(_CREDENTIALS.search(name))


def holds_secret(name: str, data: bytes) -> bool:
    if any(word in data and re.search(pattern, data) for word, pattern in _KEYS):
        return True
    return any(name.endswith(end) and re.search(pattern, data) for end, pattern in _TELLTALES.items())


def hidden_part(name: str) -> str | None:
    """The path up to its first hidden file or folder that is not known to be harmless."""
    parts = name.split("/")
    for at, part in enumerate(parts):
        if part.startswith(".") and not _HARMLESS.fullmatch(part):
            return "/".join(parts[: at + 1])
    return None
