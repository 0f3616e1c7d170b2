"""What people are used to typing for gcloud, SkyPilot and Vast.ai, and what to write here instead."""

import re

# Each piece of advice, with the options that it answers.
_ADVICE = {
    "Places follow the GPU, as in l4 us-central1.": "zone zones region regions location",
    "The GPU comes first, with its number, as in l4:2.": """
        gpu gpus accelerator accelerators accelerator-type accelerator-count gpu-type gpu-count num-gpus type
    """,
    "Google is the default. For Vast.ai, add the place vast, as in l4 vast.": "cloud infra provider",
    "The project is gce.project, in the config.": "project project-id",
    "That is set in the config's [gce] section.": """
        network subnet network-interface no-address address tags labels label scopes shielded-secure-boot
    """,
    "The host's size comes with --machine-type, as in --machine-type g2-standard-8.": """
        cpus memory custom-cpu custom-memory
    """,
    "Did you mean --spot?": "preemptible use-spot interruptible bid",
    "Bid with --spot, and cap the price with --max-price.": "bid-price",
    "Write --spot or --flex, or neither for on demand.": "provisioning-model",
    "Did you mean --count?": "num-nodes nodes num-instances instances",
    "Did you mean --machine-type?": "instance-type",
    "Did you mean --max-price?": "price max-hourly-cost max-cost",
    "Did you mean --for?": "max-run-duration termination-time duration time ttl",
    "Did you mean --then?": "instance-termination-action",
    "Did you mean --timeout?": "request-valid-for-duration valid-until-duration",
    "A hunt goes on trying until its --timeout.": "retry-until-up",
    "Did you mean --name?": "cluster",
    "Did you mean --image?": "image-id version runtime-version",
    "Write --image projects/PROJECT/global/images/family/FAMILY.": "image-family image-project",
    "Did you mean --disk?": "boot-disk-size disk-size storage",
    "Did you mean --disk-type?": "boot-disk-type disk-tier",
    "Write --reservation NAME, or --reservation any.": "reserved reservation-affinity",
    "Did you mean --service-account=none?": "no-service-account",
    "Did you mean --metadata?": "env envs",
    "Did you mean --startup-script? It takes a file.": "metadata-from-file onstart onstart-cmd setup",
    "It is for a job on the command line: see hunter run.": """
        workdir each fetch rm retries detach
    """,
    "It is not needed: leave it out.": "maintenance-policy restart-on-failure ssh direct cancel-unavail",
    "Write --idle-stop with a unit, as in --idle-stop 30m.": "idle-minutes-to-autostop autostop",
}
_BY_OPTION = {name: advice for advice, names in _ADVICE.items() for name in names.split()}
_QUERY_CLAUSE = re.compile(
    r"(gpu-name|gpu-ram|num-gpus|dph|reliability|geolocation|cuda-vers|verified)$|.*[<>]"
)
QUOTE_THE_QUERY = "Put the whole query in quotes after --query: any vast --query 'dph < 0.5 num_gpus=1'."


def advice_for(typed: str) -> str | None:
    """For an option that does not exist here, as it was typed but without its value."""
    name = typed.lstrip("-").lower().replace("_", "-")
    if not typed.startswith("-") and _QUERY_CLAUSE.match(name):
        return QUOTE_THE_QUERY
    return _BY_OPTION.get(name)


def gclouds_accelerator(word: str) -> str | None:
    """`type=nvidia-l4,count=2` as `nvidia-l4:2`."""
    parts = [part.partition("=") for part in word.split(",")]
    fields = {key.lower(): value for key, _, value in parts}
    if len(fields) != len(parts) or fields.keys() - {"count"} != {"type"}:
        return None
    return f"{fields['type']}:{fields.get('count', 1)}"
