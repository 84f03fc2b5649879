"""TLS by name although addresses are dialled, mutual TLS, and credentials that change."""

import asyncio
import socket
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from grpc_steady import Cause, Policy, explain
from tests.environment.helpers import call_until, get
from tests.harness.helpers import fails

BRIEF = Policy(connect_timeout=1, outage_wait=None)


@pytest.fixture
def certificates(kit):
    return kit.certificates("slow.test")


async def refusal(channel, *phrases):
    with fails("UNAVAILABLE", *phrases) as caught:
        await get(channel, wait_for_ready=False)
    return caught.value


async def test_a_certificate_need_name_only_the_host(connect, kit, certificates):
    cluster = kit.cluster(1, in_process=True, **certificates.server_settings())
    credentials = certificates.channel_credentials()
    assert (await get(connect(cluster.target, credentials))).server == "server-1"
    assert (await get(connect("slow.test", credentials, resolver=cluster.addresses))).server == "server-1"


@pytest.mark.parametrize("name", ["other.test", "127.0.0.1"])
async def test_a_certificate_for_another_name_or_the_address_is_refused(connect, kit, name):
    certificates = kit.certificates(name)
    server = kit.server(in_process=True, **certificates.server_settings())
    channel = connect("slow.test", certificates.channel_credentials(), resolver=lambda: [server.address])
    assert explain(await refusal(channel)).cause is Cause.TLS_NAME
    assert server.stats().calls == 0


async def test_a_trailing_dot_is_left_out_of_the_server_name(connect, kit, certificates):
    cluster = kit.cluster(1, in_process=True, **certificates.server_settings())
    credentials = certificates.channel_credentials()
    assert (await get(connect(cluster.dns.target("slow.test.", cluster.port), credentials))).attempt == 1

    def read_hello():
        with listener.accept()[0] as peer:
            return peer.recv(65536)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(10)
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        hello = asyncio.get_running_loop().run_in_executor(threads := ThreadPoolExecutor(1), read_hello)
        await refusal(connect("slow.test.:443", credentials, resolver=lambda: [address], policy=BRIEF))
        assert len("slow.test").to_bytes(2) + b"slow.test" in await hello
        threads.shutdown()


async def test_the_authority_option_chooses_the_name_to_verify(connect, kit, certificates):
    server = kit.server(in_process=True, **certificates.server_settings())
    options = [("grpc.default_authority", "slow.test")]
    assert (
        await get(connect(server.address, certificates.channel_credentials(), options=options))
    ).attempt == 1


async def test_a_certificate_from_another_authority_is_refused(connect, kit, certificates):
    cluster = kit.cluster(1, in_process=True, **certificates.server_settings())
    channel = connect(cluster.target, kit.certificates().channel_credentials())
    assert explain(await refusal(channel)).cause is Cause.TLS_TRUST


async def test_mutual_tls(connect, kit, certificates):
    cluster = kit.cluster(1, in_process=True, **certificates.server_settings(mutual=True))
    await refusal(connect(cluster.target, certificates.channel_credentials()))
    assert cluster[0].stats().calls == 0
    assert (await get(connect(cluster.target, certificates.channel_credentials(mutual=True)))).attempt == 1


async def test_the_next_connection_uses_the_new_certificates(connect, kit):
    old, new = authorities = [kit.certificates(), kit.certificates()]
    servers = [kit.server(in_process=True, **each.server_settings(mutual=True)) for each in authorities]
    authority, server = old, servers[0]
    channel = connect(
        "slow.test",
        lambda: authority.channel_credentials(mutual=True),
        resolver=lambda: [server.address],
        policy=Policy(dns_refresh=0.02),
    )
    assert (await get(channel)).server == servers[0].name
    authority, server = new, servers[1]
    await call_until(channel, lambda reply: reply.server == servers[1].name)


async def test_while_the_function_raises_the_old_connection_serves(connect, kit, certificates):
    cluster = kit.cluster(1, in_process=True, **certificates.server_settings())
    on_disk = {}
    channel = connect(cluster.target, lambda: on_disk.pop("pem"), policy=Policy(connection_lifetime=0.02))
    on_disk["pem"] = certificates.channel_credentials()
    first = await get(channel)
    reply = await call_until(channel, lambda _: "KeyError" in str(channel.snapshot().dial_errors))
    assert reply.connection == first.connection
    on_disk["pem"] = certificates.channel_credentials()
    await call_until(channel, lambda reply: reply.connection != first.connection)


async def test_missing_credentials_never_mean_plaintext(steady, connect, server):
    with pytest.raises(TypeError, match="credentials"):
        steady.secure_channel(server.address, None)
    await refusal(connect(server.address, lambda: None), "returned a NoneType")
    await refusal(connect(server.address, grpc.ssl_channel_credentials))
    assert server.stats().calls == 0


@pytest.mark.parametrize(("certified", "works"), [("orders.test", True), ("host.test", False)])
async def test_the_name_that_counts_is_the_targets_and_not_an_srv_records(connect, kit, certified, works):
    certificates, dns = kit.certificates(certified), kit.dns()
    server = kit.server(in_process=True, **certificates.server_settings())
    dns.set_srv("_grpc._tcp.orders.test", [f"0 0 {server.port} host.test"])
    dns.set("host.test", server.host)
    channel = connect(f"srv://{dns.address}/_grpc._tcp.orders.test.", certificates.channel_credentials())
    if works:
        assert (await get(channel)).server == server.name
    else:
        assert explain(await refusal(channel)).cause is Cause.TLS_NAME
