"""What the schema cannot see: the manifests agree with the commands, and with what the resolver asks for."""

from importlib.metadata import version
from pathlib import Path

import yaml

from grpc_slow.cli.parser import parse as parse_server_flags
from grpc_steady._resolver.schemes.kubernetes.watcher import ROLE
from grpc_steady.server._notice import MAX_OVERTIME
from grpc_steady_tools.cli.arguments import parse_arguments


def resources(name):
    text = (Path(__file__).parents[2] / "deploy" / name).read_text()
    return {resource["kind"]: resource for resource in yaml.safe_load_all(text)}


SERVER = resources("server.yaml")
SERVICE, SERVER_POD = SERVER["Service"], SERVER["Deployment"]["spec"]["template"]
[SERVER_CONTAINER] = SERVER_POD["spec"]["containers"]
CLIENT_POD = resources("client.yaml")["Deployment"]["spec"]["template"]
[CLIENT_CONTAINER] = CLIENT_POD["spec"]["containers"]
SETTINGS = parse_server_flags(SERVER_CONTAINER["command"][1:], {})


def test_the_service_is_headless_and_selects_the_servers():
    assert SERVICE["spec"]["clusterIP"] == "None"
    assert SERVICE["spec"]["selector"] == SERVER_POD["metadata"]["labels"]
    assert (
        SERVER["PodDisruptionBudget"]["spec"]["selector"]["matchLabels"] == SERVER_POD["metadata"]["labels"]
    )


def test_the_client_and_the_probes_reach_the_port_that_the_server_opens():
    [port], [opened] = SERVICE["spec"]["ports"], SERVER_CONTAINER["ports"]
    target = parse_arguments(CLIENT_CONTAINER["command"][1:]).target
    assert target == f"kubernetes:///{SERVICE['metadata']['name']}:{port['name']}"
    assert SETTINGS.listen == f"0.0.0.0:{port['port']}" == f"0.0.0.0:{opened['containerPort']}"
    for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
        assert SERVER_CONTAINER[probe]["grpc"]["port"] == port["port"]


def test_the_client_has_the_role_that_the_error_shows():
    access, shown = resources("access.yaml"), yaml.safe_load(ROLE)
    account = access["ServiceAccount"]["metadata"]["name"]
    assert access["Role"]["rules"] == shown["rules"]
    assert access["RoleBinding"]["roleRef"]["name"] == access["Role"]["metadata"]["name"]
    assert access["RoleBinding"]["subjects"] == [{"kind": "ServiceAccount", "name": account}]
    assert CLIENT_POD["spec"]["serviceAccountName"] == account
    assert CLIENT_POD["spec"].get("automountServiceAccountToken", True)


def test_a_pod_has_time_to_drain():
    drain = SETTINGS.drain_notice + MAX_OVERTIME + SETTINGS.drain_grace
    assert SERVER_POD["spec"]["terminationGracePeriodSeconds"] > drain
    assert SERVER["Deployment"]["spec"]["strategy"]["rollingUpdate"]["maxUnavailable"] == 0


def test_the_image_is_this_version():
    assert SERVER_CONTAINER["image"] == CLIENT_CONTAINER["image"] == f"grpc-steady:{version('grpc-steady')}"
