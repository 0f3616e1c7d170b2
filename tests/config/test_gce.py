import pytest
from pydantic import ValidationError

from hunter.clouds.gce.settings import GceConfig

SHARED = "projects/host/global/networks/ml"


@pytest.mark.parametrize(
    ("key", "written", "held"),
    [
        ("project", " My-Project ", "my-project"),
        ("project", "example.com:team", "example.com:team"),
        ("network", "global/networks/default", "default"),
        ("network", f"https://www.googleapis.com/compute/v1/{SHARED}", SHARED),
        ("subnets", {"US-East4": "ml"}, {"us-east4": "ml"}),
        ("labels", {"Team": "ML"}, {"team": "ml"}),
        ("scopes", ["devstorage.read_only"], ("https://www.googleapis.com/auth/devstorage.read_only",)),
        ("ssh_keys", ["user1:ssh-ed25519 AAAAC3 a note\n"], ("user1:ssh-ed25519 AAAAC3 a note",)),
    ],
)
def test_values_are_tidied(key, written, held):
    assert getattr(GceConfig(**{key: written}), key) == held


@pytest.mark.parametrize(
    ("key", "written", "advice"),
    [
        ("project", "My Project", "project's ID"),
        ("project", "a/../b", "project's ID"),
        ("network", "host/ml", "Shared VPC"),
        ("subnets", {"us-east4": "a/b"}, "subnet's name"),
        ("labels", {"1st": "a"}, "starting with a letter"),
        ("labels", {"owner": "a@example.com"}, "label's value"),
        ("labels", {"Managed-By": "me"}, "sets the label"),
        ("tags", ["http_server"], "hyphens"),
        ("ssh_keys", ["ssh-ed25519 AAAAC3"], "USER:"),
        ("ssh_keys", ["user1:ssh-rsa AAAA\nroot:ssh-rsa BBBB"], "one line"),
        ("service_account", "trainer", "e-mail"),
        ("disk_gb", 0, "10"),
    ],
)
def test_what_google_would_refuse_is_refused_first(key, written, advice):
    with pytest.raises(ValidationError, match=advice):
        GceConfig(**{key: written})
