"""Read-only volumes."""

import gzip
import hashlib
import random
import subprocess
from pathlib import Path

import pytest
from archives import tar_of
from inspection import eventually, init_of, status_of

MIB = 1 << 20


def put(tenant, name, body):
    return tenant.call("PUT", f"{tenant.path}/volumes/{name}", body)


def mounting(tenant, **paths):
    volumes = [{"name": name, "path": path} for name, path in paths.items()]
    return tenant.create(image="shell", volumes=volumes)


def squashfs(parent, compression):
    folder = parent / compression
    folder.mkdir()
    (folder / "kind").write_text(compression)
    subprocess.check_output(["mksquashfs", folder, f"{folder}.img", "-comp", compression])
    return Path(f"{folder}.img").read_bytes()


def test_volumes_are_shared_read_only_and_outlast_a_replacement(api, host, isolation, tmp_path):
    tenant, data = api.tenant(), random.Random(7).randbytes(MIB)
    put(tenant, "Weights", tar_of({"./a/data": data, "link": "a/data"}, "w:gz")).expect(201)
    for compression in "zstd", "gzip":
        put(tenant, compression, squashfs(tmp_path, compression)).expect(201)
    api.daemon.wait_for_pools()

    first = mounting(tenant, weights="/models/", zstd="/workspace/z", gzip="/opt/deep/g")
    second = mounting(tenant, weights="/w")

    assert first.created["start"]["path"] == ("pool" if isolation == "kvm" else "cold")
    assert first.shell("cat z/kind /opt/deep/g/kind") == "zstdgzip"
    assert "Read-only" in first.exec(command="touch /models/new", user="root")["stderr"]
    put(tenant, "weights", tar_of({"link": b"new"})).expect(201)
    assert mounting(tenant, weights="/w").shell("cat /w/link") == "new"
    tenant.call("DELETE", f"{tenant.path}/volumes/weights").expect(204)
    assert (second.call("GET", "/files?path=/w/link").body == data) is True

    old = f"test -e {api.daemon.state_dir}/imported/{second.created['volumes'][0]['id']}"
    first.delete(), second.delete()
    eventually(lambda: host.attempt(old)[0] != 0, "the old files to go")


@pytest.mark.kvm
@pytest.mark.amd_too
def test_what_guests_read_of_a_volume_is_one_copy_that_none_can_change(api, host):
    tenant, data = api.tenant(), random.Random(8).randbytes(MIB) * 32
    put(tenant, "weights", tar_of({"data": data})).expect(201)
    first, second = (mounting(tenant, weights="/w") for _ in range(2))
    vmm, digest = init_of(first), f"{hashlib.md5(data).hexdigest()}  -\n"
    assert second.shell("md5sum < /w/data") == digest
    first.shell("md5sum < /dev/null")
    before = int(status_of(host, vmm)["RssAnon"][0])

    assert first.shell("md5sum < /w/data") == digest

    assert int(status_of(host, vmm)["RssAnon"][0]) - before < 8 << 10
    # The pages that held the file now hold something else.
    first.shell("echo 1 > /proc/sys/vm/drop_caches; head -c 48M /dev/zero > /run/x", user="root")
    assert [each.shell("md5sum < /w/data") for each in (first, second)] == [digest] * 2


def test_a_50_gb_volume_is_attached_with_nothing_copied(api, host):
    """Its file is stretched on the host, with a hole, since no test can upload so much."""
    tenant = api.tenant()
    volume = put(tenant, "big", tar_of({"small": b"1", "big": b""})).expect(201).json
    artifact = f"{api.daemon.state_dir}/imported/{volume['id']}"
    host.run(f"truncate -s 50G $(ls {artifact}/root.erofs {artifact}/root/big 2>/dev/null || true)")

    session = mounting(tenant, big="/big")

    assert session.shell("cat /big/small") == "1" and session.usage()["disk_bytes"] < 8 * MIB


@pytest.mark.core
def test_a_bad_volume_is_refused_and_the_old_one_stays(own_daemon, host, tmp_path):
    api = own_daemon()
    tenant, artifacts = api.tenant(volume_bytes=MIB), f"ls {api.daemon.state_dir}/imported"
    old = tar_of({"old": b"1"}).decode()
    assert tenant.command("volume", "put", tenant.name, "a", "-", input=old).returncode == 0
    damaged = bytearray(gzip.compress(tar_of({"a": bytes(9999)}), compresslevel=0))
    damaged[5000] ^= 1

    for body in [
        b"neither",
        b"",
        bytes(damaged),
        tar_of({"../escape": b"1"}),
        tar_of({"link": "/tmp", "link/escape": b"1"}),
        tar_of({"a": bytes(9999)})[:5000],
        squashfs(tmp_path, "xz")[:150],
    ]:
        put(tenant, "a", body).expect_problem(400, "invalid-request", "the volume")
    put(tenant, "a", tar_of({"a/" * 3000 + "a": b""})).expect_problem(
        400, "invalid-request", "path"
    )
    folders = tar_of({f"{n}/{'a/' * 100}a": b"" for n in range(3)})
    for body in bytes(2 * MIB), tar_of({"bomb": bytes(2 * MIB)}, "w:gz"), folders:
        put(tenant, "a", body).expect_problem(413, "too-large")
    eventually(lambda: len(host.run(artifacts).split()) == 1, "the clean-up")
    cut = tenant.send("PUT", f"{tenant.path}/volumes/a", bytes(1024), {"Content-Length": "9999"})
    eventually(lambda: len(host.run(artifacts).split()) == 2, "the upload to begin")
    put(tenant, "b", b"").expect_problem(429, "rate-limited")
    cut.close()
    eventually(lambda: len(host.run(artifacts).split()) == 1, "the clean-up")
    api.daemon.stop("KILL")
    api.daemon.start()

    assert mounting(tenant, a="/a").shell("ls /a") == "old\n"
    assert [each["name"] for each in tenant.items(f"{tenant.path}/volumes")] == ["a"]
    for client, path, status in [
        *((tenant, path, 400) for path in ("/", "relative", "/proc/a", "/a/../etc")),
        (api.tenant(), "/a", 404),
    ]:
        reply = client.call("POST", "/v1/sessions", {"volumes": [{"name": "a", "path": path}]})
        assert "volumes" in reply.expect(status).json["detail"]
    api.delete_sessions()
    api.call("DELETE", tenant.path).expect(204)
    eventually(lambda: not host.run(artifacts), "the tenant's volumes to go")
