"""The Debian packages that each job needs, installed when they are first missed."""

import functools
import subprocess

from harness.shell import run_step, say

BUILD = """
    ca-certificates cmake cpio curl e2fsprogs gcc jq libarchive-dev libc6-dev libcurl4-openssl-dev
    libinih-dev libjansson-dev libmicrohttpd-dev libseccomp-dev libsqlite3-dev libssl-dev
    libsystemd-dev liburing-dev ninja-build pkgconf
    libacl1-dev libbz2-dev liblz4-dev liblzma-dev libzstd-dev nettle-dev zlib1g-dev
""".split()
KERNEL = "bc bison flex libelf-dev linux-source-6.12 make xz-utils".split()
IMAGES = "mmdebstrap squashfs-tools".split()
GVISOR = ["runsc"]
EMULATOR = "iproute2 kmod qemu-system-common qemu-system-x86".split()
CHECKS = """
    black clang-format clang-tidy flake8 libcmocka-dev mypy procps python3-pytest
    python3-pytest-xdist shellcheck shfmt
""".split()

APT = ["env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-o", "DPkg::Lock::Timeout=600"]


@functools.cache
def update_lists() -> None:
    run_step("reading the package lists", [*APT, "update"])


def install(packages: list[str]) -> None:
    query = ["dpkg-query", "--show", "--showformat=${Package} ${db:Status-Status}\n", *packages]
    states = subprocess.run(query, capture_output=True, text=True).stdout.splitlines()
    missing = [name for name in packages if f"{name} installed" not in states]
    if missing:
        say(f"installing {' '.join(missing)}")
        update_lists()
        run_step("installing", [*APT, "install", "--yes", "--no-install-recommends", *missing])
