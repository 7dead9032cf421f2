"""What an operator relies on: reloads, TLS, systemd and metrics."""

import os
import re
import shutil
import socket
import ssl
import subprocess

import pytest
from harness import artifacts, tools
from harness.shell import CHECKOUT
from inspection import eventually, reload

pytestmark = pytest.mark.core


def test_a_reload_applies_what_it_can_and_a_bad_one_nothing(own_daemon, tmp_path):
    api = own_daemon("[pool]\nmax = 0\n")
    daemon, overlay = api.daemon, tmp_path / "new.conf"
    session = api.create()

    overlay.write_text("host = h2\n[sessions]\ndefault_size = mini\n[size.mini]\nmemory = 256MiB\n")
    assert reload(daemon, overlay) == "the config is reloaded"
    overlay.write_text("[sessions]\nmax = 1\n[pool]\nwarm = cobol\n")
    assert 'no image "cobol"' in reload(daemon, overlay)

    created = api.create().created
    assert (created["size"], created["memory_bytes"], created["host"]) == ("mini", 256 << 20, "h1")
    assert "host has changed, and takes effect at the next start" in daemon.log_text()
    assert session.shell("echo fine") == "fine\n"
    assert api.audit(kind="host.reloaded")[0]["changes"]["size.mini.memory"] == "256MiB"


def make_certificate(host, name):
    files = host.scratch / f"{name}.pem", host.scratch / f"{name}.key"
    host.run(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=mayfly"
        f" -addext subjectAltName=IP:127.0.0.1 -out {files[0]} -keyout {files[1]}"
        f"; chmod 644 {files[1]}"
    )
    return files


def test_tls_serves_and_takes_a_new_certificate_at_a_reload(own_daemon, host):
    certificate, key = make_certificate(host, "served")
    api = own_daemon(f"[tls]\ncertificate = {certificate}\nkey = {key}\n")
    session, data = api.create(), os.urandom(8 << 20)
    stream = session.stream(command="read; echo still here", stdin_open=True)
    exec_id = next(stream).data["exec_id"]

    def served():
        return ssl.get_server_certificate(("127.0.0.1", api.daemon.port))

    session.file("PUT", "a", data).expect(201)
    assert session.file("GET", "a").body == data
    assert api.command("run", "echo", "hi", input="").stdout == "hi\n"
    assert host.attempt(f"curl -s http://127.0.0.1:{api.daemon.port}/healthz")[0] != 0

    first, (next_certificate, next_key) = served(), make_certificate(host, "next")
    next_certificate.replace(certificate)
    assert "no certificate and its key" in reload(api.daemon) and served() == first
    assert "certificate" in api.command("host").stderr
    next_key.replace(key)
    reload(api.daemon)

    assert served() == certificate.read_text() != first
    session.call("POST", f"/execs/{exec_id}/stdin", b"\n").expect(204)
    assert next(stream).data == {"text": "still here\n"}


def test_systemd_hears_of_readiness_liveness_reloads_and_the_stop(own_daemon, host):
    path = host.scratch / "notify"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(path))
        systemd.settimeout(60)
        path.chmod(0o666)
        wrapper = f"env NOTIFY_SOCKET={path} WATCHDOG_USEC=2000000"
        daemon = own_daemon("[pool]\nmax = 0\n", wrapper=wrapper).daemon

        def hears(word):
            eventually(lambda: word in systemd.recv(4096), word)

        for word in b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1":
            hears(word)
        reload(daemon)
        hears(b"RELOADING=1"), hears(b"READY=1")
        daemon.stop()
        hears(b"STOPPING=1")


def test_the_metrics_follow_what_happens_and_have_all_that_the_alerts_use(own_daemon):
    api = own_daemon()
    tenant = api.tenant(max_concurrent=2)
    kept, deleted = tenant.create(), tenant.create(limits={"disk_bytes": 32 << 20})
    tenant.call("POST", "/v1/sessions").expect(429)
    kept.shell("true")
    deleted.delete()

    def scrape():
        return api.call("GET", "/metrics").expect(200).body.decode()

    eventually(lambda: "mayfly_cleanup_seconds_count" in scrape(), "the clean-up")
    text = scrape()

    subprocess.run([tools.promtool(), "check", "metrics"], input=text, text=True, check=True)
    for sample in (
        'start_seconds_count{path="pool"} 1',
        'start_seconds_bucket{path="cold",le="3600"} 1',
        "exec_seconds_count 1",
        'denials_total{reason="tenant-concurrency-exceeded"} 1',
        'sessions_ended_total{reason="deleted"} 1',
        'abuse_kills_total{detector="mining"} 0',
        f'tenant_sessions{{tenant="{tenant.name}"}} 1',
        f'committed{{resource="memory_bytes"}} {512 << 20}',
    ):
        assert f"\nmayfly_{sample}\n" in text
    for name in re.findall(r"mayfly_(?!fleet_)\w+", (CHECKOUT / "configs/alerts.yml").read_text()):
        assert re.search(rf"^{name}[ {{]", text, re.M), name


def test_a_host_on_its_own_lists_itself_and_cannot_be_forgotten(api):
    name = api.call("GET", "/v1/host").json["host"]

    assert [(each["name"], each["open"]) for each in api.items("/v1/hosts")] == [(name, True)]
    api.call("DELETE", f"/v1/hosts/{name}").expect_problem(404, "not-found", "no fleet")


def test_a_reload_adds_new_built_in_images_but_for_unfit_ones(own_daemon, host):
    folder, (source,) = host.run_dir / "growing", artifacts.build_images(["shell"]).iterdir()
    shutil.copytree(source, folder / "shell@1", symlinks=True)
    api = own_daemon(
        f"[guest]\nimages_dir = {folder}\n[sessions]\ndefault_image = shell\n[pool]\nwarm =\n"
    )
    for name in "shell@2", "shell@3", "shell@4":
        shutil.copytree(source, folder / name, symlinks=True)
        (folder / name / "root.erofs").unlink()
    shutil.copy(source / "root.erofs", folder / "shell@2")
    (folder / "shell@3/root").unlink()
    (folder / "shell@4/image.json").write_text("{")

    assert reload(api.daemon) == "the config is reloaded"

    session = api.create()
    assert (session.created["image"], session.shell("echo fine")) == ("shell@2", "fine\n")
    assert len(api.call("GET", "/v1/images").json["items"]) == 2
    assert "a new image is left out" in api.daemon.log_text()
