"""Moving files in and out."""

import gzip
import hashlib
import io
import random
import subprocess
import tarfile
import zipfile

import pytest
from archives import tar_of
from inspection import eventually, peak_memory_kib, reset_peak_memory

MIB = 1 << 20


def zip_of(entries):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as packed:
        for name, content in entries.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o100755 << 16
            packed.writestr(entry, content)
    return archive.getvalue()


def in_two_members(entries):
    tar = tar_of(entries)
    return gzip.compress(tar[:700]) + gzip.compress(tar[700:]) + bytes(10)


def flip_a_bit(data, position):
    return data[:position] + bytes([data[position] ^ 1]) + data[position + 1 :]


def names_in(session, folder=""):
    return [item["name"] for item in session.file("GET", folder).expect(200).json["items"]]


@pytest.mark.parametrize(
    "name, content",
    [("雪 +%.txt", b"snow"), ("empty", b""), ("deep/er/bytes", bytes(range(256)))],
    ids=["odd name", "empty", "all bytes"],
)
def test_a_file_makes_the_round_trip(session, name, content):
    session.file("PUT", name, content).expect(201)

    assert session.file("GET", name).expect(200).body == content
    assert (
        session.exec(argv=["stat", "-c", "%U %a %s", name])["stdout"]
        == f"user 644 {len(content)}\n"
    )
    session.file("DELETE", name).expect(204)
    session.file("GET", name).expect_problem(404, "not-found", name)


@pytest.mark.heavy
@pytest.mark.slow
def test_200_mib_go_in_and_out_with_the_daemons_memory_flat(session, scaled):
    data = random.Random(3).randbytes(scaled(200) * MIB)
    before = reset_peak_memory(session.api.daemon)

    session.file("PUT", "big", data).expect(201)
    session.shell("sync; echo 3 > /proc/sys/vm/drop_caches || true", user="root")
    returned = session.file("GET", "big").expect(200).body

    assert hashlib.sha256(returned).digest() == hashlib.sha256(data).digest()
    assert peak_memory_kib(session.api.daemon) - before < 4 * 1024


def test_a_mode_is_set_and_then_kept(session):
    session.file("PUT", "hello", b"#!/bin/sh\necho one", "mode=755").expect(201)
    session.file("PUT", "hello", iter([b"#!/bin/sh\n", b"echo two"])).expect(201)

    assert session.shell("./hello") == "two\n"


def test_ranges(session):
    session.file("PUT", "digits", b"0123456789").expect(201)

    def ranged(wanted):
        reply = session.file("GET", "digits", headers={"Range": f"bytes={wanted}"})
        return reply.status, reply.headers["Content-Range"], reply.body[:10]

    assert ranged("2-4") == (206, "bytes 2-4/10", b"234")
    assert ranged("7-") == ranged("-3") == ranged("7-99") == (206, "bytes 7-9/10", b"789")
    assert ranged("10-")[:2] == (416, "bytes */10")
    assert ranged("0-1,5-6") == (200, None, b"0123456789")


def test_a_folder_is_listed_in_pages(session):
    session.shell("printf abc > a; mkdir b; ln -s a c; touch -d 2020-01-02T03:04:05Z a")

    first = session.file("GET", "", query="limit=2").json
    rest = session.file("GET", "", query=f"cursor={first['next']}").json

    assert first["items"][0] == {
        "name": "a",
        "type": "file",
        "size": 3,
        "mode": "644",
        "modified_at": "2020-01-02T03:04:05Z",
    }
    assert [item["type"] for item in first["items"] + rest["items"]] == [
        "file",
        "directory",
        "symlink",
    ]
    assert rest["next"] is None


def test_a_folder_comes_as_a_tar(session):
    session.shell("mkdir -p p/q; echo hi > p/q/雪; ln -s /etc/passwd p/link; truncate -s 1M p/holes")

    body = session.file("GET", "p", headers={"Accept": "application/x-tar"}).expect(200).body

    with tarfile.open(fileobj=io.BytesIO(body)) as tar:
        assert sorted(tar.getnames()) == ["holes", "link", "q", "q/雪"]
        assert tar.extractfile("q/雪").read() == b"hi\n"
        assert tar.extractfile("holes").read() == bytes(MIB)
        assert tar.getmember("link").linkname == "/etc/passwd"


@pytest.mark.parametrize(
    "pack",
    [tar_of, lambda entries: tar_of(entries, "w:gz"), in_two_members, zip_of],
    ids=["tar", "tar.gz", "two members", "zip"],
)
def test_an_archive_is_unpacked_over_what_is_there(session, pack):
    session.file("PUT", "new/app", pack({"src/old": b"1", "src/雪": b"1"}), "extract=true").expect(
        201
    )
    session.file("PUT", "new/app", pack({"src/雪": b"2", "run": b"echo 3"}), "extract=true").expect(
        201
    )

    assert session.shell("cd new/app; cat src/old src/雪; ./run; ls -A") == "123\nrun\nsrc\n"


@pytest.mark.parametrize(
    "archive",
    [
        tar_of({"good": b"1", "../escape": b"1"}),
        tar_of({"good": b"1", "/tmp/escape": b"1"}),
        tar_of({"good": b"1", "link": "/tmp", "link/escape": b"1"}),
        tar_of({"good": b"1", "kept/file": b"1"}),
        tar_of({"good": random.Random(4).randbytes(99999)}, "w:gz")[:50000],
        b"this is no archive",
        flip_a_bit(gzip.compress(tar_of({"good": bytes(9999)}), compresslevel=0), 5000),
        tar_of({"good": b"1"}, "w:gz")[:-4],
        tar_of({"good": b"1", "z-dangling/file": b"1"}),
        tar_of({"locked": None, "locked/file": b"1", "kept/file": b"1"}),
    ],
    ids="dots absolute link conflict short not-one checksum trailer dangling read-only".split(),
)
def test_a_bad_archive_changes_nothing(session, archive):
    session.shell("touch kept; ln -s nowhere z-dangling")

    session.file("PUT", "", archive, "extract=true").expect_problem(400, "invalid-request")

    eventually(lambda: names_in(session) == ["kept", "z-dangling"], "a tidy workspace")
    assert session.shell("ls -A /tmp") == ""


def test_an_upload_that_is_cut_short_changes_nothing(session):
    session.file("PUT", "a", b"old").expect(201)

    connection = session.api.send("PUT", f"{session.path}/files/a", b"ne", {"Content-Length": "3"})
    eventually(lambda: len(names_in(session)) == 2, "the upload to begin")
    connection.close()

    eventually(lambda: names_in(session) == ["a"], "the upload to be dropped")
    assert session.file("GET", "a").body == b"old"


def test_the_rest_of_the_guest_is_reached_as_a_user(session):
    session.call("PUT", "/files?path=/etc/motd", b"hi").expect_problem(
        403, "forbidden", "/etc/motd"
    )
    session.call("PUT", "/files?path=/etc/motd&user=root", b"hi").expect(201)
    session.shell("ln -s /etc/hostname link")

    assert session.call("GET", "/files?path=/etc/motd").body == b"hi"
    assert session.call("GET", "/files?path=/proc/version").body.startswith(b"Linux version")
    assert session.file("GET", "link").body.decode() == session.shell("hostname")


def test_root_replaces_the_files_that_name_the_machine(session):
    session.call("PUT", "/files?path=/etc/hosts&user=root", b"one ").expect(201)
    archive = tar_of({"hostname": b"two"})
    session.call("PUT", "/files?path=/etc&user=root&extract=true", archive).expect(201)

    assert session.shell("cat /etc/hosts /etc/hostname") == "one two"


def test_an_archive_that_spans_file_systems_changes_nothing(session):
    archive = tar_of({"a-first": b"1", "run/second": b"1"})

    reply = session.call("PUT", "/files?path=/&user=root&extract=true", archive)

    reply.expect_problem(400, "invalid-request", "another file system")
    session.shell("! test -e /a-first")


def test_a_write_goes_through_a_link_whose_target_is_missing(session):
    session.shell("ln -s two one; ln -s /workspace/new/three two; ln -s loop loop")

    session.file("PUT", "one", b"hi").expect(201)
    session.file("PUT", "loop", b"hi").expect_problem(400, "invalid-request", "links")

    assert session.shell("test -L one && cat new/three") == "hi"


def test_a_full_folder_is_removed_only_on_request(session):
    session.file("PUT", "a/b/c", b"").expect(201)

    session.file("DELETE", "a").expect_problem(409, "invalid-state", "recursive")
    session.file("DELETE", "", query="recursive=true").expect_problem(400, "invalid-request")
    session.file("DELETE", "a", query="recursive=true").expect(204)

    assert names_in(session) == []


def test_bad_paths_are_refused(session):
    session.shell("mkfifo pipe; mkdir folder; touch file")

    for path in (
        "../etc/passwd",
        "%2e%2e%2fetc",
        "a%00b",
        "%ff",
        "100%",
        "x" * 300,
        "x/" * 3000 + "x",
    ):
        session.call("PUT", f"/files/{path}", b"x").expect_problem(400, "invalid-request")
    for path in "folder", "file/below", "pipe", "new/", "a?path=/b", "?path=relative", "a?mode=rw":
        session.call("PUT", f"/files/{path}", b"x").expect_problem(400, "invalid-request")
    session.file("GET", "pipe").expect_problem(400, "invalid-request", "neither")


@pytest.mark.heavy
def test_a_full_disk_is_named_and_nothing_is_lost(api, session):
    small = api.create(image="shell", limits={"disk_bytes": 32 * MIB})
    small.file("PUT", "kept", b"old").expect(201)

    small.file("PUT", "kept", bytes(33 * MIB)).expect_problem(507, "disk-full")
    small.file("PUT", "kept", iter([bytes(MIB)] * 33)).expect_problem(507, "disk-full")
    small.file("PUT", "", tar_of({"z": bytes(40 * MIB)}, "w:gz"), "extract=true").expect(507)
    assert "No space left" in small.exec(command="cat /dev/zero > filler")["stderr"]
    small.file("PUT", "kept", bytes(MIB)).expect_problem(507, "disk-full")

    assert small.shell("rm filler; cat kept; ls -A") == "oldkept\n"
    small.file("PUT", "kept", bytes(MIB)).expect(201)
    assert session.shell("echo fine") == "fine\n"


@pytest.mark.core
def test_a_folder_of_any_depth_can_be_deleted(session):
    session.cell("import os\nfor _ in range(300): os.mkdir('d' * 20); os.chdir('d' * 20)")

    session.file("DELETE", "d" * 20, query="recursive=true").expect(204)

    assert session.shell("ls") == ""


def test_names_that_are_not_utf8_stay_apart_and_can_be_fetched_and_deleted(api):
    session = api.create(image="shell")
    from_windows = zip_of({"M1ller.csv": b"u", "M2ller.csv": b"o"})
    from_windows = from_windows.replace(b"M1ller", b"M\x81ller").replace(b"M2ller", b"M\x94ller")
    in_latin_1 = tar_of({"M\udcfcller.csv": b"u", "M\udcf6ller.csv": b"o"})

    for folder, archive in ("zip", from_windows), ("tar", in_latin_1):
        session.file("PUT", folder, archive, "extract=true").expect(201)
        names = names_in(session, folder)

        assert folder == "tar" or names == ["Möller.csv", "Müller.csv"]
        assert [session.file("GET", f"{folder}/{name}").body for name in names] == [b"o", b"u"]
        for name in names:
            session.file("DELETE", f"{folder}/{name}").expect(204)
        assert names_in(session, folder) == []


def test_read_only_folders_are_unpacked_over_and_deleted(api):
    session = api.create(image="shell")

    for text in b"first", b"second":
        archive = tar_of({"shut": None, "shut/in": None, "shut/in/file": text})
        session.file("PUT", "top", archive, "extract=true").expect(201)

    assert session.shell("cat top/shut/in/file; stat -c ' %a' top/shut") == "second 555\n"
    session.file("DELETE", "top", query="recursive=true").expect(204)
    session.shell("mkdir -p top/roots; touch top/roots/file; chown user top", user="root")
    refused = session.file("DELETE", "top", query="recursive=true")
    refused.expect_problem(403, "forbidden", "top/roots/file")


@pytest.mark.core
@pytest.mark.parametrize("program", ["xz", "zstd", "bzip2"])
def test_a_tar_is_unpacked_whatever_compressed_it(api, program):
    session, data = api.create(image="shell"), random.Random(3).randbytes(300_000)
    archive = subprocess.check_output([program], input=tar_of({"a": data}))

    for damaged in archive[:-3], flip_a_bit(archive, 200_000):
        session.file("PUT", "in", damaged, "extract=true").expect_problem(400, "invalid-request")
    assert names_in(session) == []
    session.file("PUT", "in", archive, "extract=true").expect(201)

    assert session.file("GET", "in/a").body == data


@pytest.mark.core
def test_a_form_is_refused_with_how_to_send_the_file(api, tmp_path):
    session = api.create(image="shell")
    (tmp_path / "x.csv").write_text("a,b\n")
    url = f"{api.daemon.url}{session.path}/files/x.csv"
    curl = ["curl", "-s", "--oauth2-bearer", api.daemon.token, "-X", "PUT", url]

    assert b"use -T FILE" in subprocess.check_output([*curl, "-F", f"file=@{tmp_path}/x.csv"])
    assert names_in(session) == []


@pytest.mark.core
def test_a_tilde_is_the_users_home(api, tmp_path):
    session = api.create(image="shell")
    (tmp_path / "t.sh").write_text("text")

    assert api.command("cp", tmp_path / "t.sh", f"{session.id}:~/t.sh").returncode == 0
    assert api.command("cp", f"{session.id}:~/t.sh", tmp_path / "back").returncode == 0

    assert session.shell("cat ~/t.sh; ls") == (tmp_path / "back").read_text() == "text"
