"""Tiny guests, in place of Linux, that each break one rule of the devices: unruly/rules.c."""

import time

import pytest
from inspection import eventually, jail_inits

pytestmark = pytest.mark.kvm

PLACE = b"THE RULE'S NAME GOES HERE"
STOPPED = "needs a reset"
OUTCOMES = {
    "head": STOPPED,
    "next": STOPPED,
    "loop": STOPPED,
    "chain_length": STOPPED,
    "chain_bytes": STOPPED,
    "indirect": STOPPED,
    "available_index": STOPPED,
    "past_ram": STOPPED,
    "wrapping_range": STOPPED,
    "queue_size": STOPPED,
    "frozen_queue": "used 1",
    "much_entropy": "used 256",
    "sector_overflow": "an error",
    "short_request": STOPPED,
    "reset_in_flight": "untouched",
    "short_frame": "used 0",
    "short_packet": "used 0",
    "wrapping_credit": "10 bytes",
    "large_packet": "dropped",
    "many_connections": "refused",
    "serial_flood": "flooded",
    "no_device": "4294967295",
}


def test_a_guest_that_breaks_a_rule_harms_only_itself(own_daemon, host, built):
    kernel, program = host.scratch / "changing-kernel", built.build / "tools/unruly-guest"
    place = program.read_bytes().index(PLACE)
    host.run(f"cp {built.kernel} {kernel}")
    api = own_daemon(
        f"[guest]\nkernel = {kernel}\n[size.tiny]\nmemory = 128MiB\n"
        "[pool]\nmax = 0\nbase_snapshots = off\n",
        fresh=True,
    )
    neighbour = api.create()

    def boot(rule):
        host.run(
            f"cat {program} > {kernel}\n"
            f"printf '{rule}\\0' | dd of={kernel} bs=1 seek={place} conv=notrunc"
        )
        return api.send("POST", "/v1/sessions")

    def last_words(creation, cause):
        problem = api.receive(creation).expect_problem(500, "start-failed", cause)
        console = api.call("GET", f"/v1/sessions/{problem['session_id']}/console").expect(200).body
        assert len(console) <= 65536
        return console.decode().splitlines()[-1:]

    said = {rule: last_words(boot(rule), "rebooted") for rule in OUTCOMES}
    assert said == {rule: [f"{outcome}; alive"] for rule, outcome in OUTCOMES.items()}
    last_words(boot("triple_fault"), "triple fault")

    eventually(lambda: len(jail_inits(api.daemon)) == 1, "the last of them to go")
    others, creation = set(jail_inits(api.daemon)), boot("blocked_stream")
    halted = f"grep -qa halted {api.daemon.state_dir}/sandboxes/*/console"
    eventually(lambda: host.attempt(halted)[0] == 0, "the guest to halt")
    (vmm,) = set(jail_inits(api.daemon)) - others

    def is_asleep():
        before = host.run(f"cat /proc/{vmm}/task/{vmm}/schedstat")
        time.sleep(0.5)
        return host.run(f"cat /proc/{vmm}/task/{vmm}/schedstat") == before

    eventually(is_asleep, "the I/O thread to leave a stream that cannot move")
    host.run(f"kill -KILL {vmm}")
    last_words(creation, "killed")
    assert neighbour.shell("echo fine") == "fine\n"
