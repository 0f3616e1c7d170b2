"""What a first real job would meet: the image, buckets, and the right to write the mark."""

import pytest

from hunter.clouds.reading import parse
from hunter.errors import UsageError
from hunter.model import Mark
from tests.cli.conftest import hunter, own_logs, project  # noqa: F401
from tests.clouds.bench import refusal
from tests.clouds.gce import bench as gce
from tests.simulated.network import Fault


@pytest.mark.looptime
@pytest.mark.parametrize(
    ("gpu", "family"), [("l4", "pytorch-2-9-"), ("v100", "pytorch-2-9-"), ("p4", "common-")]
)
async def test_the_default_image_has_pytorch_for_each_gpu_that_it_can_drive(gpu, family):
    bench = gce.Bench()
    machine = await bench.win(gce.ask(gpu))
    assert f"/{family}cu129" in bench.body(machine)["disks"][0]["initializeParams"]["sourceImage"]


@pytest.mark.looptime
async def test_a_mark_that_needs_act_as_says_so():
    bench = gce.Bench({"service_account": "trainer@acme.iam.gserviceaccount.com"})
    machine = await bench.win()
    said = "The user does not have access to service account 'trainer@acme.iam.gserviceaccount.com'."
    bench.network.faults.append(Fault("mark", "refuse", reply=gce.refusal(403, "forbidden", said)))
    error = await refusal(bench.provider.write_mark(machine, Mark("ann")))
    assert "serviceAccountUser on trainer@acme" in error.fix and "iam.serviceAccounts.actAs" in error.fix


@pytest.mark.parametrize(
    "image",
    [
        "pytorch/pytorch",
        "ubuntu:22.04",
        "nvcr.io/nvidia/pytorch:24.05-py3",
        "ghcr.io/acme/train",
        "a/b@sha256:1",
    ],
)
def test_a_docker_image_is_refused_with_the_way_to_run_it(image):
    with pytest.raises(UsageError, match=f"vast.*docker run --gpus all {image}"):
        parse(f"l4 us --image {image}")
    assert parse(f"l4 vast --image {image}").image == image


@pytest.mark.parametrize(
    "image",
    [
        "pytorch-2-9",
        "ubuntu-os-cloud/ubuntu-2204-lts",
        "example.com:lab/trainer",
        "projects/example.com:lab/global/images/family/trainer",
        "https://www.googleapis.com/compute/v1/projects/p/global/images/trainer",
    ],
)
def test_a_disk_image_is_not_taken_for_one(image):
    assert parse(f"l4 us --image {image}").image == image


def test_a_dry_run_refuses_a_docker_image_and_notes_a_bucket_that_cannot_be_read(hunter, project):  # noqa: F811
    refused = hunter("run l4 us-central1-a --image pytorch/pytorch --dry-run")
    assert refused.code == 2 and "Docker image" in refused.err
    line = "run l4 us-central1-a --dry-run {} -- cat {}"
    assert "names gs://" in hunter(line.format("", "gs://b/x")).out
    assert "names gs://" in hunter(line.format("--setup 'gsutil cp gs://b/x .'", "x")).out
    assert "names gs://" not in hunter(line.format("", "x")).out
    assert "names gs://" not in hunter(line.format("--service-account a@b.example", "gs://b/x")).out
