"""What the schema cannot see: the manifests agree with the commands and the channel's defaults."""

from importlib.metadata import version
from pathlib import Path

import yaml

from grpc_slow.cli.parser import parse as parse_server_flags
from grpc_steady import Policy
from grpc_steady._resolver.target import parse_target
from grpc_steady_tools.cli.arguments import parse_arguments

COREDNS_CACHE = 30


def resources(name):
    text = (Path(__file__).parents[2] / "deploy" / name).read_text()
    return {resource["kind"]: resource for resource in yaml.safe_load_all(text)}


SERVER = resources("server.yaml")
SERVICE, SERVER_POD = SERVER["Service"], SERVER["Deployment"]["spec"]["template"]
[SERVER_CONTAINER] = SERVER_POD["spec"]["containers"]
[CLIENT_CONTAINER] = resources("client.yaml")["Deployment"]["spec"]["template"]["spec"]["containers"]
SETTINGS = parse_server_flags(SERVER_CONTAINER["command"][1:], {})


def test_the_service_is_headless_and_selects_the_servers():
    assert SERVICE["spec"]["clusterIP"] == "None"
    assert SERVICE["spec"]["selector"] == SERVER_POD["metadata"]["labels"]
    assert (
        SERVER["PodDisruptionBudget"]["spec"]["selector"]["matchLabels"] == SERVER_POD["metadata"]["labels"]
    )


def test_the_client_and_the_probes_reach_the_port_that_the_server_opens():
    arguments = parse_arguments(
        [word.replace("$(NAMESPACE)", "demo") for word in CLIENT_CONTAINER["command"][1:]]
    )
    target = parse_target(arguments.target)
    assert target.host == f"{SERVICE['metadata']['name']}.demo.svc.cluster.local."
    assert SETTINGS.listen == f"0.0.0.0:{target.port}"
    for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
        assert SERVER_CONTAINER[probe]["grpc"]["port"] == target.port


def test_a_pod_serves_until_every_client_has_heard_and_has_time_to_drain():
    pause = SERVER_CONTAINER["lifecycle"]["preStop"]["sleep"]["seconds"]
    assert pause > COREDNS_CACHE + Policy().dns_refresh
    assert (
        SERVER_POD["spec"]["terminationGracePeriodSeconds"]
        > pause + SETTINGS.drain_notice + SETTINGS.drain_grace
    )
    assert SERVER["Deployment"]["spec"]["strategy"]["rollingUpdate"]["maxUnavailable"] == 0


def test_the_image_is_this_version():
    assert SERVER_CONTAINER["image"] == CLIENT_CONTAINER["image"] == f"grpc-steady:{version('grpc-steady')}"
