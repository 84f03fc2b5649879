"""Holds a lease and watches a key. At each line of input it reads a key, and prints what it has seen."""

import asyncio
import json
import sys

import aetcd

TTL = 5


async def watch(client, seen):
    revision = None
    while True:
        try:
            async for event in await client.watch(b"counter", start_revision=revision):
                seen["values"].append(int(event.kv.value))
                revision = event.kv.mod_revision + 1
        except aetcd.ConnectionFailedError:
            seen["broken watches"] += 1


async def hold(lease, seen):
    while True:
        assert (await lease.refresh()).TTL == TTL
        seen["refreshes"] += 1
        await asyncio.sleep(0.2)


async def main():
    seen = {"values": [], "broken watches": 0, "refreshes": 0}
    async with aetcd.Client("etcd", 2379, timeout=15) as client, asyncio.TaskGroup() as tasks:
        lease = await client.lease(TTL)
        await client.put(b"holder", b"me", lease=lease)
        tasks.create_task(watch(client, seen))
        tasks.create_task(hold(lease, seen))
        while await asyncio.to_thread(sys.stdin.readline):
            holder = await client.get(b"holder")
            print(json.dumps(seen | {"member": holder.header.member_id}), flush=True)


asyncio.run(main())
