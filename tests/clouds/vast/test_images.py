"""What decides whether a rental is of any use: its image, its host's driver, its variables."""

import subprocess
from dataclasses import replace

import pytest

from hunter.clouds.vast.body import cuda_of
from hunter.errors import Kind, Scope, UsageError
from hunter.model import Choice
from tests.clouds.bench import refusal
from tests.clouds.vast.test_provider import answer, bench_on, hosts
from tests.simulated.vast import VastCloud

pytestmark = pytest.mark.looptime
DAEMON = "Error response from daemon: "


@pytest.fixture
def bench():
    cloud = VastCloud(boot_s=(60, 60))
    cloud.add_host(1, dph_base=0.1, gpu_name="GTX 1080 Ti", cuda_max_good=12.4)
    cloud.add_host(2, dph_base=0.2, cuda_max_good=12.2)
    cloud.add_host(3, dph_base=0.3, gpu_name="RTX 5090", cuda_max_good=12.8)
    cloud.add_host(4, dph_base=0.4, gpu_name="Not yet known", compute_cap=1200, cuda_max_good=13.0)
    cloud.add_host(5, dph_base=0.5, gpu_name="B200", cuda_max_good=12.7)
    cloud.add_host(6, dph_base=0.6, gpu_name="RTX 5000Ada", cuda_max_good=13.0)
    return bench_on(cloud)


async def boot_saying(bench, status):
    resource = await bench.resource()
    operation = await bench.create(resource)
    bench.cloud.rentals[operation].change(status_msg=status)
    return await bench.follow(resource, operation)


@pytest.mark.parametrize(
    "status",
    [
        DAEMON + "pull access denied for a/b, repository does not exist or may require 'docker login'",
        DAEMON + "manifest for a/b:9 not found: manifest unknown: manifest unknown",
        DAEMON + 'Head "https://ghcr.io/v2/a/b/manifests/latest": unauthorized',
        DAEMON + "unauthorized: authentication required",
        DAEMON + 'failed to resolve reference "docker.io/a/b:9": docker.io/a/b:9: not found',
        "#1 DONE\n" * 99 + "invalid reference format: repository name must be lowercase\n",
    ],
    ids=lambda status: status[-30:],
)
async def test_an_image_that_cannot_be_pulled_closes_the_cloud_and_blames_no_host(bench, status):
    error = await boot_saying(bench, status)
    assert (error.kind, error.scope) == (Kind.REJECTED, Scope.PROVIDER)
    assert status.splitlines()[-1] in error.message and "--image" in error.fix
    bench.cloud.set_stock("vast-1", 1, bench.now)
    assert 1 in await hosts(bench, query="dph<9")


@pytest.mark.parametrize(
    "status",
    [
        "docker_build() error writing dockerfile",
        "Error: GPU error, unable to start instance.",
        DAEMON + "failed to inject CDI devices: unresolvable CDI devices",
        DAEMON + 'Head "https://r.io/v2/a/manifests/1": unauthorized: incorrect username or password',
        "toomanyrequests: You have reached your pull rate limit.",
        "no matching manifest for linux/arm64/v8 in the manifest list entries",
        "#5 DONE 0.1s\n#6 ERROR: process did not complete successfully: exit code: 100",
        "write /var/lib/docker/tmp/blob: no space left on device",
    ],
)
async def test_a_broken_host_is_left_at_once(bench, status):
    error = await boot_saying(bench, status)
    assert error.kind is Kind.FAILED and status.splitlines()[-1] in error.message
    bench.cloud.set_stock("vast-1", 1, bench.now)
    assert 1 not in await hosts(bench, query="dph<9")


@pytest.mark.parametrize(
    "status",
    [
        "#7 4.2 Setting up liberror-perl (0.17029-1) ...",
        "#7 1.1 Failed to fetch http://archive.ubuntu.com/InRelease; old ones used instead",
        "4f4fb700ef54: Retrying in 5 seconds",
        "Unable to find image 'a/b:1' locally\n1: Pulling from a/b",
        7,
    ],
)
async def test_a_builds_ordinary_output_is_no_failure(bench, status):
    assert await boot_saying(bench, status) is None


@pytest.mark.parametrize(
    ("image", "cuda"),
    [
        ("nvidia/cuda:11.8.0-devel-ubuntu22.04", 11.8),
        ("vastai/base-image:cuda-12.8.1-auto", 12.8),
        ("a/torch:2.9-cu130", 13.0),
        ("tensorflow/tensorflow:2.4.0-gpu", None),
        ("a/docu123:1.0", None),
    ],
)
def test_the_cuda_version_is_read_from_an_images_name(image, cuda):
    assert cuda_of(image) == cuda


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, [1, 3, 4, 6]),
        ({"image": "a/b:cuda12.4"}, [1, 6]),
        ({"image": "a/b:cuda12.1", "query": "cuda_vers>=11"}, [1, 2, 6]),
        ({"image": "a/b:cuda13.0"}, [4, 6]),
        ({"image": "ubuntu:24.04"}, [1, 2, 3, 4, 5, 6]),
        ({"image": "a/b:cuda12.4", "query": "cuda_vers=any"}, [1, 2, 3, 4, 5, 6]),
    ],
)
async def test_only_hosts_that_can_run_the_image_are_asked_for(bench, changes, expected):
    await hosts(bench)  # a search for another image must not be reused
    assert await hosts(bench, **changes) == expected


async def test_old_drivers_do_not_use_up_the_searchs_limit(bench):
    calls = bench.network.watch()
    await bench.survey(query="cuda_vers>=11")
    assert calls[0].call.body["cuda_max_good"] == {"gte": 12.4}


async def test_the_default_image_goes_by_the_gpu(bench):
    for offering in (await bench.survey()).offerings:
        await bench.create(await bench.resource(offering=offering))
    images = [rental.row["image_uuid"] for rental in bench.cloud.rentals.values()]
    assert list(map(cuda_of, images)) == [12.4, 12.8, 12.8, 12.4]


@pytest.mark.parametrize(
    ("changes", "says"),
    [
        ({"image": "a/b:cuda12.4", "choices": (Choice("b200"),)}, "B200 needs 12.8"),
        ({"image": "a/b:cuda12.4", "query": "gpu_name=RTX_5090"}, "RTX 5090 needs 12.8"),
        ({"query": "cuda_vers<12"}, "needs CUDA 12.4"),
    ],
)
async def test_an_image_that_no_host_could_run_is_refused(bench, changes, says):
    with pytest.raises(UsageError, match=says):
        await bench.survey(**changes)


async def test_metadata_is_written_where_a_login_reads_it(bench, tmp_path):
    metadata = {"TOKEN": 'a b "$(id)" %s', "plain": "", "no-name": "1", "LINES": "1\nPATH=", "HASH": "a#b"}
    metadata["LONG"] = "x" * 1000
    bench.request = replace(bench.request, metadata=tuple(metadata.items()))
    assert "not a login" in (await bench.survey()).notes[-1]
    assert "not a login" not in (await bench.survey(metadata=(("A", "1"),))).notes[-1]
    resource, calls = await bench.resource(), bench.network.watch()
    await bench.create(resource)
    body = calls[0].call.body
    unpack, script = body["onstart"].split("\n", 1)
    assert "hunter_boot_" in unpack and "hunter_boot_" not in script  # the watcher runs only in a sandbox
    script = script.replace("/etc/environment", "written").replace("/root/", "")
    subprocess.run(["/bin/sh", "-c", script], cwd=tmp_path, env=body["env"], check=True)  # noqa: ASYNC221
    lines = filter(None, (tmp_path / "written").read_text().splitlines())
    assert list(lines) == ["""TOKEN='a b "$(id)" %s'""", "plain=''"]


@pytest.mark.parametrize(
    ("status", "said"),
    [
        (
            401,
            "It requires you to have logged in using Two Factor Authentication",
        ),
        (404, "Session expired. Please log in again."),
    ],
)
async def test_a_second_factor_is_not_a_bad_key(bench, status, said):
    answer(bench, "list", status, {"success": False, "error": "auth_error", "msg": said})
    error = await refusal(bench.provider.listing("vast.ai"))
    assert error.kind is Kind.REJECTED and "vastai tfa login" in error.fix
