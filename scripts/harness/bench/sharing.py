"""What it costs a host when many sessions read the same files."""

import json
import shlex

from harness import artifacts, matrix
from harness.artifacts import Artifacts
from harness.bench import footprint
from harness.bench.findings import Findings
from harness.bench.rig import SETTINGS
from harness.daemon import Daemon
from harness.host import Host
from harness.shell import say

SESSIONS, FILE_MIB = 20, 256
# The base snapshot of python-ds has not loaded it.
IMPORT = {"code": "import scipy.linalg", "timeout_s": 1800}
READ = {"command": "cat /data/file > /dev/null", "timeout_s": 1800}
VOLUME = {"volumes": [{"name": "data", "path": "/data"}]}


def mib_each(daemon: Daemon, command: object, create: object) -> float:
    """The first session brings into the host's cache what all will share."""
    arguments = shlex.join(map(json.dumps, (command, create)))
    daemon.as_admin(f"crowd add 1 {arguments}")
    before = footprint.spare_mib(daemon)
    daemon.as_admin(f"crowd add {SESSIONS} {arguments}")
    return footprint.mib_each(before, footprint.spare_mib(daemon), SESSIONS)


def daemon_for(host: Host, built: Artifacts, image: str) -> Daemon:
    overlay = host.run_dir / "sharing.conf"
    overlay.write_text(f"{SETTINGS}min = 1\nmax = 1\n[sessions]\ndefault_image = {image}\n")
    return Daemon(host, built, overlay)


def measure_import(host: Host, built: Artifacts) -> float:
    say(f"starting {SESSIONS} sessions that import scipy")
    with daemon_for(host, built, "python-ds") as daemon:
        return mib_each(daemon, IMPORT, {})


def measure_read(host: Host, built: Artifacts) -> float:
    say(f"starting {SESSIONS} sessions that read one file")
    with daemon_for(host, built, "python") as daemon:
        daemon.as_admin(
            f"""
            cd {host.scratch}; head -c {FILE_MIB}M < <(yes "$(seq 1000)") > file
            tar -c file | mayfly volume put default data -; rm file
            """
        )
        return mib_each(daemon, READ, VOLUME)


def measure() -> Findings:
    """These are bytes, so the clock does not matter."""
    built = artifacts.build_for("kvm")
    with matrix.MACHINES[matrix.fastest("kvm")].host() as host:
        scipy, read = measure_import(host, built), measure_read(host, built)
    rows = {
        "After importing scipy": {"host_mib": scipy},
        f"After reading {FILE_MIB} MiB of a volume": {"host_mib": read},
    }
    return Findings(
        {f"Each of {SESSIONS} sessions": rows}, {"scipy_mib": scipy, "shared_read_mib": read}
    )
