"""Workspace snapshots: all that a session has changed on its disk."""

import secrets
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from client import Api
from harness import artifacts
from harness.daemon import Daemon
from harness.host import LocalHost
from inspection import eventually

CHANGES = r"""
set -e
cd /workspace
mkdir -p 'deep/雪 +%' empty && echo text > 'deep/雪 +%/a' && echo bytes > $'not\xffutf8\n'
head -c 300000 /dev/urandom > random && : > nothing
truncate -s 4M sparse && echo end >> sparse
ln 'deep/雪 +%/a' hard && ln -s random soft && ln -s /nowhere dangling
install -m 4751 -o 1000 -g 50 /dev/null special && chmod 500 empty
echo kept > /tmp/kept && echo '# edited' >> /etc/bash.bashrc && chmod 600 /etc/issue
rm /etc/debian_version && rm -r /usr/share/git-core
rm -r /etc/skel && mkdir /etc/skel && echo new > /etc/skel/only
rm -r /etc/terminfo && ln -s /tmp /etc/terminfo && rm /etc/motd && mkdir /etc/motd
mv /usr/share/base-files /usr/share/moved
touch -d '2001-02-03 04:05:06.789' random deep
"""
INVENTORY = r"""
cd /
find workspace tmp/kept etc/{bash.bashrc,issue,skel,terminfo,motd} usr/share/moved \
    \( -type d -printf '%p %m %U %G\n' \) -o \( -type l -printf '%p %l\n' \) \
    -o -printf '%p %m %U %G %s %Ts\n' -exec md5sum {} + | sort | base64
stat -c %y workspace/random workspace/deep
ls -d etc/debian_version usr/share/{git-core,base-files} 2>&1
[ workspace/deep/*/a -ef workspace/hard ] && echo linked
"""


def changed_session(api, **fields):
    session = api.create(image="shell", **fields)
    session.shell(CHANGES, user="root")
    return session, session.shell(INVENTORY, user="root")


@pytest.mark.core
def test_a_session_from_a_snapshot_has_the_same_files_at_any_size(api):
    tenant = api.tenant()
    session, inventory = changed_session(tenant, labels={"turn": "1"})
    name = session.shell("hostname")

    snapshot = session.snapshot()
    assert session.read()["state"] == "running"
    session.shell("echo later > random", user="root")
    session.delete()
    copy = tenant.create(snapshot=snapshot["id"].upper(), size="tiny")

    assert copy.shell(INVENTORY, user="root") == inventory
    assert inventory.count("No such file") == 3 and inventory.endswith("linked\n")
    assert copy.shell("cat /etc/hostname") == copy.shell("hostname") != name
    assert (copy.created["image"], copy.created["size"]) == (session.created["image"], "tiny")
    assert (snapshot["kind"], snapshot["labels"]) == ("workspace", {"turn": "1"})
    assert 300_000 < snapshot["bytes"] < 1_000_000
    assert session.audit(kind="snapshot.created")[0]["snapshot"] == snapshot["id"]
    assert copy.audit(kind="session.created")[0]["snapshot"] == snapshot["id"]
    assert tenant.create(snapshot=copy.snapshot()["id"]).shell(INVENTORY, user="root") == inventory


@pytest.mark.core
def test_an_installed_package_comes_along(tenant):
    session = tenant.allowing("site.test", image="python")
    session.shell("pip install -q -i https://site.test/simple greeting")

    copy = tenant.create(snapshot=session.snapshot()["id"])

    assert copy.value("import greeting; greeting.TEXT") == "'hello from a wheel'"
    assert copy.created["network"] == {"mode": "none"}


@pytest.mark.kvm
def test_one_made_on_either_isolation_opens_on_the_other(own_daemon, host, tmp_path):
    shared = host.run_dir / tmp_path.name
    host.run(f"mkdir -m 777 {shared}; echo {secrets.token_hex(32)} > {shared}.key")
    store = f"[snapshots]\ndir = {shared}\nmaster_key = {shared}.key\n[pool]\nmax = 0\n"
    kvm = own_daemon(store)
    overlay = tmp_path / "gvisor.conf"
    overlay.write_text(f"user = {kvm.daemon.first_uid - 1}\n{store}")

    with LocalHost() as here, Daemon(here, artifacts.build_for("gvisor"), overlay) as daemon:
        gvisor = Api(daemon)
        for maker, opener in (kvm, gvisor), (gvisor, kvm):
            session, inventory = changed_session(maker)
            copy = opener.create(snapshot=session.snapshot()["id"])
            assert copy.created["isolation"] != session.created["isolation"]
            assert copy.shell(INVENTORY, user="root") == inventory
            full = session.snapshot(kind="full")["id"]
            refused = opener.call("POST", "/v1/sessions", {"snapshot": full})
            refused.expect_problem(501, "not-supported", "this full snapshot needs")


@pytest.mark.core
def test_files_that_do_not_fit_are_refused(api):
    session = api.create(image="shell")
    session.shell("head -c 30M /dev/zero | tr '\\0' x > big")
    wanted = {"snapshot": session.snapshot()["id"], "limits": {"disk_bytes": 16 << 20}}

    api.call("POST", "/v1/sessions", wanted).expect_problem(507, "disk-full", "workspace/big")


@pytest.mark.core
def test_snapshots_are_listed_read_deleted_and_expire(api):
    tenant = api.tenant(max_snapshot_ttl_s=3600)
    session = tenant.create(image="shell")
    headers = {"Idempotency-Key": "turn-1"}
    with ThreadPoolExecutor() as threads:
        replies = list(
            threads.map(lambda _: session.call("POST", "/snapshot", {}, headers), range(5))
        )
    first = replies[0].expect(201).json
    brief, path = session.snapshot(ttl_s=3), replies[0].headers["Location"]

    assert all(reply.json == first for reply in replies)
    assert tenant.items("/v1/snapshots", limit=1) == [first, brief]
    assert tenant.call("GET", path).json == first
    assert session.read()["state"] == "assigned"
    session.call("POST", "/snapshot", {"ttl_s": 3601}).expect_problem(403, "forbidden", "ttl_s")
    session.call("POST", "/snapshot", {"kind": "x"}).expect_problem(400, "invalid-request", "kind")

    tenant.call("DELETE", path).expect(204)
    time.sleep(3)
    for gone in first["id"], brief["id"], "snap_../../keys", "x":
        tenant.call("GET", f"/v1/snapshots/{gone[:8]}").expect_problem(404, "not-found")
        tenant.call("POST", "/v1/sessions", {"snapshot": gone}).expect_problem(404, "not-found")
    assert tenant.items("/v1/snapshots") == []
    eventually(lambda: api.call("GET", tenant.path).json["stored_bytes"] == 0, "the collection")


# Each transaction keeps the sum of all accounts at zero.
BUSY = """
import os, sqlite3, subprocess
if os.fork():
    db = sqlite3.connect("busy.db", isolation_level=None)
    db.execute("pragma synchronous = off")
    db.execute("create table accounts(id integer primary key, money, padding)")
    db.executemany("insert into accounts values(?, 0, zeroblob(3000))", zip(range(300)))
    open("db-is-made", "w")
    while True:
        db.executescript(
            "begin; update accounts set money = money + 1 - id % 2 * 2,"
            " padding = randomblob(3000); commit"
        )
subprocess.run(
    "git init -q repo; cd repo; git config user.name a; git config user.email b; while :; do"
    " head -c 9999 /dev/urandom > $RANDOM; git add .; git commit -qm more; touch ../repo-is-made;"
    " done", shell=True, executable="bash")
"""
SOUNDNESS = """
import sqlite3
db = sqlite3.connect("busy.db")
print(*db.execute("pragma integrity_check"), *db.execute("select sum(money) from accounts"))
!git -C repo fsck --no-dangling --no-progress; git -C repo log -1 --format=%s
"""


@pytest.mark.slow
def test_a_snapshot_of_a_session_that_is_writing_is_of_one_moment(api, repeats):
    session = api.create()
    busy = session.start(argv=["python3", "-c", BUSY])
    session.shell("until [ -e db-is-made -a -e repo-is-made ]; do sleep 0.1; done")

    snapshots = [session.snapshot() for _ in range(repeats(20))]

    assert session.call("GET", busy).json["state"] == "running"
    session.delete()
    for snapshot in snapshots:
        copy = api.create(snapshot=snapshot["id"])
        result = copy.cell(SOUNDNESS)
        assert (result["stdout"], result["stderr"]) == ("('ok',) (0,)\nmore\n", "")
        copy.delete()


@pytest.mark.parametrize("store", [False, True])
def test_a_snapshot_leaves_a_paused_session_paused(api, store):
    session = api.create(image="shell")
    session.start(command="while :; do echo $((++n)) >> count; sleep 0.01; done")
    session.shell("until [ -s count ]; do sleep 0.1; done")
    paused = session.pause(store=store)

    snapshots = [session.snapshot(kind=kind) for kind in ("workspace", "full", "workspace")]

    assert session.read() == paused and not session.audit(kind="session.resumed")
    first, full, last = (api.create(snapshot=each["id"]).shell("cat count") for each in snapshots)
    assert first == last and full.startswith(first)
    eventually(lambda: len(session.shell("cat count")) > len(first), "it to go on")


@pytest.mark.core
def test_a_snapshot_is_found_by_its_name_and_keeps_the_folder_and_the_user(api):
    tenant = api.tenant()
    session = tenant.create(image="shell", cwd="/srv/app", user="root")
    assert tenant.command("snapshot", session.id, "--name", "base").returncode == 0

    done = tenant.command("run", "--snapshot", "base", "--", "sh", "-c", "pwd; whoami")

    assert (done.returncode, done.stdout) == (0, "/srv/app\nroot\n")
