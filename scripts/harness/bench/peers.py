"""QEMU's microvm, crun and runsc, each with the best settings that do the same job."""

import json
import secrets
import shlex
from pathlib import Path

from harness import artifacts
from harness.bench.findings import Row
from harness.bench.rig import Rig
from harness.shell import CHECKOUT, say

QEMU = ["/usr/bin/qemu-system-x86_64", "/usr/share/qemu/qboot.rom"]
QEMU += ["/usr/share/qemu/bios-microvm.bin", "/usr/share/qemu/pvh.bin"]
CRUN = "/usr/bin/crun"
# As in src/jailed/vmm/x86/boot.c. The rest is what Linux needs in order to do without a PIT.
KERNEL_ARGUMENTS = "console=ttyS0 loglevel=5 reboot=t panic=-1 swiotlb=noforce no_timer_check"
FORMAT = (
    "mke2fs -qF -text4 -b4096 -m0 -i16384 -I256 -O^has_journal,^resize_inode,sparse_super2"
    " -Elazy_itable_init=1,nodiscard,num_backup_sb=0"
)


def qemu_command(rig: Rig, *more: str, memory: str = "ram", vcpus: int = 2) -> str:
    """The size `small`, with no device that the job can do without. It runs in `qemu_folder`."""
    drive = "-drive if=none,format=raw,cache=unsafe,aio=io_uring"
    return f"""qemu-system-x86_64 -nodefaults -no-user-config -display none -no-reboot \
        -machine microvm,acpi=off,pit=off,pic=off,rtc=off,x-option-roms=off,memory-backend=memory \
        -bios /usr/share/qemu/qboot.rom -accel kvm -cpu host,tsc-deadline=on -smp {vcpus} -m 1G \
        -object memory-backend-{memory},id=memory,size=1G -serial null \
        -chardev socket,id=monitor,fd=3 -mon monitor,mode=control \
        -kernel {rig.built.kernel} -initrd {rig.programs}/libexec/mayfly/agent.cpio \
        -append '{KERNEL_ARGUMENTS}' -global virtio-mmio.force-legacy=false \
        {drive},id=image,readonly=on,file={rig.image_file('python')} \
        -device virtio-blk-device,drive=image \
        {drive},id=disk,file=disk -device virtio-blk-device,drive=disk \
        -device vhost-vsock-device,guest-cid=7411 {' '.join(more)}"""


def qemu_folder(rig: Rig) -> str:
    """The start of a script that enters it. Its disk is formatted ahead of time, unlike ours."""
    folder = rig.host.scratch / "qemu"
    rig.host.run(
        f"""
        rm -rf {folder}; mkdir {folder}; cd {folder}
        {FORMAT} disk.base 5G > /dev/null; cp disk.base disk
        """
    )
    return f"cd {folder}; "


def time_qemu_boot(rig: Rig, rounds: int) -> Row:
    say("timing QEMU: a cold boot")
    return rig.time(f"{qemu_folder(rig)} time-qemu cold {rounds} {qemu_command(rig)}")


def warm_up() -> str:
    """The execs that our base snapshot has run."""
    recipe = json.loads((CHECKOUT / "configs/images/python.json").read_bytes())
    cell = {
        "language": "python",
        "flags": "wf",
        "code": recipe["interpreters"]["python"]["preload"],
    }
    settings = {name: recipe[name] for name in ("user", "cwd", "env")}
    return json.dumps([step | settings for step in ({"command": recipe["warm_up"]}, cell)])


def time_qemu_restore(rig: Rig, rounds: int) -> Row:
    """It is warmed up as our base is, and likewise maps its saved memory copy-on-write."""
    say("timing QEMU: a restore")
    saving = qemu_command(rig, memory="file,mem-path=memory,share=on")
    restoring = qemu_command(rig, "-incoming defer", memory="file,mem-path=memory,share=off")
    return rig.time(
        f"""{qemu_folder(rig)} time-qemu save {shlex.quote(warm_up())} {saving}
        time-qemu restore {rounds} {restoring}"""
    )


def runtime_files() -> list[str]:
    return [CRUN, *(str(path) for path in artifacts.runsc_release().rglob("*") if path.is_file())]


def write_bundle(rig: Rig) -> Path:
    """Namespaces and limits like a session's, on a read-only root, which needs no overlay."""
    bundle = rig.host.scratch / "bundle"
    spec = {
        "ociVersion": "1.0.0",
        "root": {"path": "root", "readonly": True},
        "process": {
            "args": ["true"],
            "cwd": "/workspace",
            "env": ["PATH=/usr/bin"],
            "user": {"uid": 1000, "gid": 1000},
            "noNewPrivileges": True,
        },
        "mounts": [
            {"destination": "/proc", "type": "proc", "source": "proc"},
            {"destination": "/dev", "type": "tmpfs", "source": "tmpfs"},
        ],
        "linux": {
            "cgroupsPath": f"/mayfly-peer-{secrets.token_hex(4)}",
            "resources": {"memory": {"limit": 1 << 30}, "pids": {"limit": 512}},
            "namespaces": [{"type": kind} for kind in ("pid", "network", "ipc", "uts", "mount")],
        },
    }
    rig.host.run(f"mkdir -p {bundle}/root")
    rig.host.write(bundle / "config.json", json.dumps(spec))
    return bundle


def time_runtime(rig: Rig, command: str, rounds: int | str) -> Row:
    say(f"timing {command}")
    bundle = write_bundle(rig)
    timing = f"""cd {bundle}; mount -o loop,ro {rig.image_file('python')} root
        time-program {rounds} {command} --root {bundle}/state run bench"""
    return rig.time(f"unshare --mount bash -ec {shlex.quote(timing)}")


def time_crun(rig: Rig, rounds: int) -> Row:
    return time_runtime(rig, CRUN, rounds)


def time_runsc(rig: Rig, rounds: int) -> Row:
    """Its KVM platform is tried on hardware alone."""
    platforms = ["systrap"] if rig.is_counted else ["systrap", "kvm"]
    rows = [
        time_runtime(
            rig, f"{artifacts.build_runsc().resolve()} --network=none --platform={platform}", rounds
        )
        for platform in platforms
    ]
    return min(rows, key=lambda row: row["median_ms"])
