"""Real jobs in a new session, beside the same programs on the host itself."""

import json
import shlex
from pathlib import Path

from harness.bench.findings import Findings, Row, Table, ratio
from harness.bench.rig import Rig
from harness.shell import CHECKOUT, output_of, say

MEMORY_GIB = 8
# With two vCPUs on an emulated host's one CPU, some of the time would go on spinning for locks.
ONE_VCPU = "max = 0\n[size.small]\nvcpus = 1\n[sessions]\ndefault_image = "
COMPILE = """tar -xzf project.tgz
    gcc -O2 -D_GNU_SOURCE -Isrc -Iinclude -c src/jailed/vmm/x86/*.c src/jailed/vmm/virtio/v*.c"""
INSTALL = "pip install -q --no-index --no-compile --target lib /usr/share/python-wheels/*.whl"
IMAGE_ENV = "PATH=/usr/bin LANG=C.UTF-8 PIP_DISABLE_PIP_VERSION_CHECK=1"
JOBS = {
    "Unpack and compile C": ("dev", COMPILE),
    "Install wheels": ("dev", INSTALL),
    "Import scipy": ("python-ds", "python3 -c 'import scipy.optimize'"),
}


def time_in_guest(rig: Rig, image: str, job: str, project: Path) -> Row:
    command = shlex.quote(json.dumps({"command": f"set -e; {job}", "timeout_s": 1800}))
    with rig.daemon(ONE_VCPU + image) as daemon:
        return rig.time(
            f"""mayfly cp {project} $(mayfly create):/workspace/project.tgz
            crowd visit 1 {command}""",
            daemon,
        )


def time_on_host(rig: Rig, image: str, job: str, project: Path) -> Row:
    """In memory, and for the second time, so that all its files are in the host's cache."""
    root = rig.host.scratch / "work"
    run = f"""
        mount -t tmpfs work {root}/workspace; cp {project} {root}/workspace
        time-program --once /usr/bin/unshare --root {root} --wd /workspace \\
            env -i {IMAGE_ENV} bash -ec {shlex.quote(job)}"""
    timing = f"""mount --mkdir -o loop,ro {rig.image_file(image)} {root}
        mount -t tmpfs tmp {root}/tmp; mount --rbind /dev {root}/dev
        {run}
        {run}"""
    return rig.time(f"unshare --mount bash -ec {shlex.quote(timing)}")


def measure() -> Findings:
    rows: Table = {}
    with Rig({image for image, _ in JOBS.values()}, memory_gib=MEMORY_GIB) as rig:
        archive, project = rig.host.run_dir / "project.tgz", rig.host.scratch / "project.tgz"
        output_of(["tar", "-C", CHECKOUT, "-czf", archive, "include", "src"])
        rig.host.run(f"cp {archive} {project}")
        for title, (image, job) in JOBS.items():
            say(f"timing a job: {title}")
            guest, host = (time(rig, image, job, project) for time in (time_in_guest, time_on_host))
            rows[title] = {
                "guest_ms": guest["median_ms"],
                "host_ms": host["median_ms"],
                "ratio": ratio(guest, host),
            }
    worst = max(row["ratio"] for row in rows.values())
    return Findings({f"Jobs, in {rig.clock}": rows}, {"work_vs_host": worst})
