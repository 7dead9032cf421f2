"""What a coding agent expects of its machine: sudo, the usual tools, a whole kernel, containers."""

import pytest
from archives import oci_archive, programs
from harness import internet

AS_ROOT = "import subprocess; subprocess.getoutput('sudo -n id -u')"
KERNEL = r"""
import ctypes, fcntl, os, socket, struct, subprocess
call = ctypes.CDLL(None).syscall
assert call(425, 1, ctypes.create_string_buffer(120)) > 0, "io_uring"
assert call(444, 0, 0, 1) > 0, "Landlock"
assert call(321, 0, struct.pack("4I", 2, 4, 4, 1), 16) > 0, "BPF"
socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
fcntl.ioctl(os.open("/dev/net/tun", os.O_RDWR), 0x400454CA, struct.pack("16sH22x", b"tun0", 1))
assert fcntl.ioctl(os.open("/dev/loop-control", os.O_RDWR), 0x4C82) == 0
assert {"fuse", "binfmt_misc"} <= set(open("/proc/filesystems").read().split())

# A 32-bit program that exits with 7.
head = b"\x7fELF\1\1\1" + bytes(9) + struct.pack("<HHIIIIIHH8x", 2, 3, 1, 0x10054, 52, 0, 0, 52, 32)
head = head[:44] + struct.pack("<H6x8I", 1, 1, 0, 0x10000, 0, 96, 96, 5, 4096)
with open("old", "wb") as file:
    file.write(head + b"\xb8\1\0\0\0\xbb\7\0\0\0\xcd\x80")
os.chmod("old", 0o755)
assert subprocess.call("./old") == 7
"""
COMPOSE = """
services:
  web:
    image: {image}
    command: [perl, -e, '{server}']
    ports: ["8080:80"]
  client:
    image: {image}
    command: [bash, -c, "until cat < /dev/tcp/web/80; do sleep 1; done 2> /dev/null"]
"""
SERVER = (
    'socket S, 2, 1, 0; bind S, pack("Snx12", 2, 80); listen S, 5;'
    ' while (accept C, S) { print C "served\\n"; close C }'
)


@pytest.mark.amd_too
def test_sudo_gives_root_unless_the_policy_says_no(api):
    api.daemon.wait_for_pools()
    strict = api.tenant(sudo=False)
    free, held = api.create(), strict.create()

    assert free.shell("sudo id -u; A=kept sudo printenv A HOME 2>&1") == "0\nkept\n/root\n"
    assert free.value(AS_ROOT) == "'0'"
    assert held.exec(command="sudo -n true")["exit_code"] == 1
    assert "nosuid" in held.value(AS_ROOT)
    held.shell(
        "cp /usr/bin/id /tmp/id; cp /tmp/id /dev/shm; chmod u+s /tmp/id /dev/shm/id", user="root"
    )
    assert held.shell("/tmp/id -u; /dev/shm/id -u") == "1000\n1000\n"

    assert held.fork(1)[0].exec(command="sudo -n true")["exit_code"] == 1
    api.call("PUT", strict.path, {"sudo": True}).expect(200)
    assert held.fork(1)[0].shell("sudo -n id -u") == "0\n"


@pytest.mark.heavy
def test_sudo_apt_installs_a_package(tenant):
    session = tenant.allowing("apt.site.test")
    source = "deb [trusted=yes] https://apt.site.test/apt/ ./"

    session.shell(f"echo '{source}' | sudo tee /etc/apt/sources.list")
    session.shell("sudo apt-get update && sudo apt-get install greeting")

    assert session.shell("cat /usr/share/greeting") == "hello from apt\n"


@pytest.mark.core
@pytest.mark.parametrize("image", ["shell", "python", "python-ds", "node", "r", "dev"])
def test_every_image_has_the_usual_tools(api, image):
    session = api.create(image=image)

    session.shell("for each in less patch nano git curl sudo; do command -v $each || exit; done")
    assert (
        session.shell(". /etc/os-release; echo $VERSION_ID; TZ=Asia/Tokyo date +%Z") == "13\nJST\n"
    )


@pytest.mark.core
def test_dev_builds_c_python_and_node_projects(api):
    session = api.create(image="dev")
    session.file(
        "PUT", "main.cc", b'#include <iostream>\nint main() { std::cout << "{}"; }'
    ).expect(201)

    assert session.shell("make -s main && ./main | jq -c '.a = 1' | rg -o a") == "a\n"
    assert session.shell("uv venv -q && .venv/bin/python -V").startswith("Python 3.13.")
    assert session.shell("npm init -y > /dev/null && npm exec -c 'node -v'").startswith("v24.")
    assert "need a session with KVM" in session.exec(command="docker ps")["stderr"]


@pytest.mark.kvm
def test_the_guest_kernel_has_what_programs_expect(session):
    session.cell(KERNEL, user="root")


@pytest.mark.kvm
@pytest.mark.heavy
def test_docker_and_compose_pull_through_the_gateway(tenant, servers, host):
    image = servers.publish("tools", oci_archive(programs("bash", "cat", "sleep", "perl")))
    session = tenant.allowing("*.site.test", image="dev", size="medium")
    session.file("PUT", "compose.yaml", COMPOSE.format(image=image, server=SERVER).encode())
    patient = {"timeout_s": 120 * host.slowness}
    fetch = r"exec 3<>/dev/tcp/$0/80; printf 'GET /hello HTTP/1.0\r\nHost: $0\r\n\r\n' >&3; cat <&3"

    def run(script):
        return session.exec(
            argv=["docker", "run", "--rm", "-m", "64m", image, "bash", "-c", script], **patient
        )

    reached = run(fetch.replace("$0", "www.site.test"))
    assert reached["stdout"].endswith("hello\n"), reached["stderr"]
    assert run(fetch.replace("$0", "off.test"))["stdout"] == ""
    assert servers.addresses_reached() == {internet.SITE}

    session.shell("docker compose up --detach web", **patient)
    assert session.shell("docker compose run -T client", **patient) == "served\n"
    (child,) = session.fork(1)
    assert child.shell("cat < /dev/tcp/127.0.0.1/8080") == "served\n"

    session.shell("sudo pkill -KILL -x dockerd; while pgrep -x dockerd; do sleep 1; done")
    assert run("echo again")["stdout"] == "again\n"
