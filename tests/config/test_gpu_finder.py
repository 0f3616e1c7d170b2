import json

import pytest

from hunter.clouds.gce.gpu_finder import convert
from hunter.clouds.reading import load
from hunter.errors import UsageError


def entry(top=(), **instance):
    return {
        "project_id": "my-project",
        "number_of_instances": 2,
        **dict(top),
        "instance_config": {
            "name": "job",
            "machine_type": "n1-highmem-8",
            "gpu_type": "nvidia-tesla-t4",
            "number_of_gpus": 2,
            "zone": ["us-west1-a"],
            "disk_size": "200",
            **instance,
        },
    }


@pytest.fixture
def imported(tmp_path):
    def imported(data, encoding="utf-8"):
        source, target = tmp_path / "gpu-config.json", tmp_path / "config.toml"
        source.write_text(data if isinstance(data, str) else json.dumps(data, indent=1), encoding)
        text, warnings = convert(source)
        target.write_text(text)
        return load(target), "\n".join(warnings)

    return imported


def test_every_setting_carries_over(imported):
    config, warnings = imported(
        entry(
            {"bucket_name": "b"},
            image_project="rocky-linux-cloud",
            image_family="rocky-linux-9",
            disk_type="pd-ssd",
            firewall_rules=["web"],
            root_persistent_disk="x",
            network_interfaces={"network": "global/networks/ml"},
            identity_and_api_access={"service_account_email": "default", "scopes": "https://a.io/b"},
        )
    )
    assert config.hunt[0].request == (
        "t4:2 us-west1-a --count 2 --machine-type n1-highmem-8 --name job "
        "--image projects/rocky-linux-cloud/global/images/family/rocky-linux-9 --disk 200 --disk-type pd-ssd "
        "--service-account default"
    )
    gce = config.gce
    assert (gce.project, gce.network, gce.tags, gce.scopes) == (
        "my-project",
        "ml",
        ("web",),
        ("https://a.io/b",),
    )
    assert warnings == "bucket_name is ignored.\ninstance_config.root_persistent_disk is ignored."


def test_each_row_gets_a_name_of_its_own_so_that_a_second_run_rents_nothing(imported):
    config, _ = imported([entry(), entry(name="job-2"), entry(name="JOB"), entry(name="")])
    assert [row.name for row in config.hunt] == ["job", "job-2", "job-3", "imported"]


def test_a_list_of_requests_with_what_no_longer_works(imported):
    old = "https://www.googleapis.com/compute/v1/projects/ml-images/global/images/c2-deeplearning-cu110"
    config, warnings = imported(
        [
            entry({"preemptible": True}, gpu_type="nvidia-l4", zone=[], image=old, assign_external_ip=False),
            entry(gpu_type="nvidia-tesla-k80"),
        ]
    )
    assert [row.request for row in config.hunt] == ["l4:2 --count 2 --spot --name job --disk 200"]
    assert not config.gce.external_ip
    for warning in ("cu110' has been retired", "k80 was retired", "default machine type", "gce.external_ip"):
        assert warning in warnings


def test_an_untidy_file_reads_like_a_clean_one(imported):
    untidy = entry(
        zone=" US-WEST1-A ", number_of_gpus="2", disk_size=200, gpu_type="NVIDIA-Tesla-T4 ", image=None
    )
    untidy["Project_ID"] = untidy.pop("project_id")
    assert imported(untidy, "utf-16") == imported(entry())


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ('{\n"project_id": "p",\n}', "line [23]"),
        ('{"project_id": "a", "project_id": "b"}', "twice"),
        (entry({"number_of_instances": float("nan")}), "number_of_instances: .*finite"),
        ([], "expected an object"),
        ({"project_id": "p"}, "instance_config: this key is required"),
        (entry(number_of_gpus="two"), "instance_config.number_of_gpus"),
        ([entry(), entry({"project_id": "other"})], "another project"),
    ],
)
def test_errors_name_the_file_and_the_cause(imported, data, message):
    with pytest.raises(UsageError, match=rf"gpu-config\.json.*{message}"):
        imported(data)
