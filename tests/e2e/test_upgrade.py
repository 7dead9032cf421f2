"""What an earlier release of mayfly or of runsc has stored, or left running, goes on."""

import shutil
from types import SimpleNamespace

import pytest
from harness import artifacts, packages
from vectors import HeldVectors

NEXT_RUNSC = "20990101"


@pytest.fixture
def first_release(own_daemon, tmp_path):
    """A client of that release's daemon, and the way to this one."""
    if not artifacts.has_first_release():
        pytest.skip("this checkout lacks the history to build that release from")
    images = f"[guest]\nimages_dir = {artifacts.build_squashfs_images(['python', 'shell'])}\n"
    api = own_daemon(f"{images}[pool]\nmax = 0\n[sessions]\ndefault_size = small\n", fresh=True)
    daemon, current = api.daemon, (api.daemon.program, api.daemon.config)
    daemon.close()
    daemon.program = artifacts.build_first_release() / "bin/mayflyd"
    (tmp_path / "old.conf").write_text(
        f"[guest]\nrunsc = {packages.unpacked('runsc')}/usr/bin/runsc\n"
    )
    daemon.bases.pop()
    daemon.configure(*daemon.overlays, tmp_path / "old.conf")
    daemon.start()

    def upgrade():
        daemon.stop()
        daemon.program, daemon.config = current
        daemon.start()

    return SimpleNamespace(api=api, upgrade=upgrade)


@pytest.mark.kvm
@pytest.mark.heavy
@pytest.mark.amd_too
def test_sessions_and_snapshots_of_the_first_release_go_on(first_release, built):
    api = first_release.api
    stored, live, paused = (api.create() for _ in range(3))
    held = {}
    for session in stored, live, paused:
        session.cell("kept=7; echo disk > file", "bash")
    full, workspace = stored.snapshot(kind="full"), live.snapshot()
    for session in stored, live:
        held[session] = HeldVectors(session, built)
    stored.pause(store=True)
    paused.pause()
    audit = api.audit()

    first_release.upgrade()

    assert [each.read()["state"] for each in (live, paused, stored)] == ["running", *["paused"] * 2]
    assert all(record in api.audit() for record in audit[:1] + audit[-1:])
    assert api.create(snapshot=workspace["id"]).shell("cat file") == "disk\n"
    copy = api.create(snapshot=full["id"])
    live.pause(store=True)
    for session in stored, live, paused, copy, *stored.fork(1):
        assert session.cell("echo $kept $(<file) $(nproc)", "bash")["stdout"] == "7 disk 2\n"
    for session, vectors in held.items():
        vectors.check(session)


@pytest.mark.gvisor
@pytest.mark.slow
def test_a_gvisor_session_of_the_first_release_goes_on_and_keeps_its_files(first_release):
    api = first_release.api
    live, paused = api.create(), api.create()
    for session in live, paused:
        session.cell("kept=7; echo disk > file", "bash")
    before = live.snapshot()
    paused.pause()

    first_release.upgrade()

    live.call("POST", "/fork", {}).expect_problem(501, "not-supported", "workspace snapshot")
    as_e2b = api.call("POST", f"/sandboxes/{live.id}/snapshots", {}).expect(201).json
    for session in live, paused:
        assert session.cell("echo $kept $(<file)", "bash")["stdout"] == "7 disk\n"
    for snapshot in before["id"], as_e2b["snapshotID"], paused.snapshot()["id"]:
        assert api.create(snapshot=snapshot).shell("cat file") == "disk\n"


def next_runsc(folder, keeps_the_last):
    """The settings for a copy that has a later date, and so refuses the last one's checkpoints."""
    last = artifacts.runsc_release()
    shutil.copytree(last, folder / NEXT_RUNSC)
    for name in "runsc", "gvisor-bin/gvisor_sentry":
        program = folder / NEXT_RUNSC / name
        program.write_bytes(program.read_bytes().replace(last.name.encode(), NEXT_RUNSC.encode()))
    if keeps_the_last:
        shutil.copytree(last, folder / last.name)
    return f"[guest]\nrunsc = {folder / NEXT_RUNSC}/runsc\n"


@pytest.mark.gvisor
@pytest.mark.slow
def test_after_an_upgrade_of_runsc_a_drain_chooses_a_host_that_has_the_sessions_own(own_fleet):
    fleet = own_fleet().join(a="")
    parent = fleet.at("a").create()
    parent.cell("kept=7", "bash")
    upgraded = fleet.daemons["a"]
    upgraded.stop()
    (fleet.folder / "next.conf").write_text(next_runsc(fleet.folder / "a", keeps_the_last=True))
    upgraded.configure(*upgraded.overlays, fleet.folder / "next.conf")
    upgraded.launch()
    fleet.launch("b", next_runsc(fleet.folder / "b", keeps_the_last=False))
    fleet.launch("c")
    fleet.wait_for("a", "b", "c")
    (child,) = parent.fork(1)
    copy = parent.api.create(snapshot=parent.snapshot(kind="full")["id"])
    new = parent.api.create()
    new.cell("kept=7", "bash")

    fleet.at("a").call("POST", "/v1/host/drain").expect(204)

    fleet.until(lambda: fleet.roll("a")["a"]["sessions"] == 0, "the drain")
    for session, place in (parent, "c"), (child, "c"), (copy, "c"), (new, "b"):
        moved = fleet.api.adopt(session.created)
        assert moved.cell("echo $kept", "bash")["stdout"] == "7\n"
        assert moved.read()["host"] == place
