"""Switched off, by the environment or the config file, every factory gives grpcio's own channel."""

import asyncio
import json

import grpc
import pytest

import grpc_steady
from grpc_steady import Policy
from tests.process.calls import get, is_plain


@pytest.fixture(params=["environment", "file"])
def off(request, monkeypatch, config):
    if request.param == "file":
        config.write_text('targets."*".enabled = false')
    else:
        monkeypatch.setenv("GRPC_STEADY", " Off\r")
        config.write_text("broken")


@pytest.mark.parametrize("assigned", [False, True])
async def test_every_factory_gives_a_plain_channel_that_has_a_snapshot(
    off, monkeypatch, kit, server, assigned
):
    certificates = kit.certificates()
    tls = kit.server(in_process=True, **certificates.server_settings())
    grpc_steady.install()
    for name, arguments in {
        "insecure_channel": [server.address],
        "secure_channel": [tls.address, certificates.channel_credentials],
    }.items():
        ours, ours_aio = getattr(grpc_steady, name), getattr(grpc_steady.aio, name)
        if assigned:
            monkeypatch.setattr(grpc, name, ours)
            monkeypatch.setattr(grpc.aio, name, ours_aio)
        with ours(*arguments, policy=Policy(dns_refresh=1)) as channel:
            async with ours_aio(*arguments, policy=Policy(dns_refresh=1)) as aio_channel:
                assert get(channel).attempt == (await get(aio_channel)).attempt == 1
                for made in channel, aio_channel:
                    assert is_plain(made)
                    assert made.snapshot().state is grpc.ChannelConnectivity.READY
                    assert json.loads(made.snapshot().to_json())["target"] == arguments[0]
        assert channel.snapshot().state is aio_channel.snapshot().state is grpc.ChannelConnectivity.SHUTDOWN
    with grpc.insecure_channel(server.address) as channel:
        assert is_plain(channel)


def test_options_and_shared_channels_go_on_working(off, server):
    with grpc_steady.Channels() as channels:
        channels.add("slow", server.address, options=[("grpc.max_receive_message_length", 100)])
        with pytest.raises(grpc.RpcError, match="RESOURCE_EXHAUSTED"):
            get(channels.channel("slow"), size=200)
        assert server.address in str(channels.channel("slow").snapshot())


def test_credentials_that_turn_out_to_be_none_never_mean_plaintext(off):
    with pytest.raises(TypeError, match="credentials function"):
        grpc_steady.secure_channel("orders:1", lambda: None)


def test_a_target_that_needs_our_resolver_goes_on_working_without_retries(off, server):
    with grpc_steady.insecure_channel("orders", resolver=lambda: [server.address]) as channel:
        assert get(channel).attempt == 1
        with pytest.raises(grpc.RpcError, match="attempt 1"):
            get(channel, failure={"fail_first": 1})


def test_a_scheme_that_grpcio_lacks_stays_ours_under_install(off):
    grpc_steady.install()
    with grpc.insecure_channel("srv://127.0.0.1:1/_grpc._tcp.orders.test") as channel:
        assert isinstance(channel, grpc_steady.Channel)


def test_an_aio_channel_made_before_its_loop_goes_on_working(off, server):
    channel = grpc_steady.aio.insecure_channel(server.address)

    async def main():
        async with channel:
            return await get(channel)

    assert asyncio.run(main()).attempt == 1


def test_a_misspelt_switch_is_named(monkeypatch, caplog):
    monkeypatch.setenv("GRPC_STEADY", "of")
    with grpc_steady.insecure_channel("orders:1") as channel:
        assert not is_plain(channel)
    assert "'of' is neither on nor off" in caplog.text
