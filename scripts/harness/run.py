"""scripts/run."""

import argparse
import contextlib
import dataclasses
import os
import pwd
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from harness import artifacts, debian13, fleet, matrix, on_demand, packages
from harness.daemon import Daemon
from harness.host import LocalHost
from harness.internet import Internet, seal
from harness.s3 import S3
from harness.shell import Failure, has_ended, last_lines, run_main, say

SAMPLE = "import platform; print('Hello from Python', platform.python_version(), 'in a sandbox')"
# The others take minutes to build, so each waits until something asks for it.
FIRST_IMAGES = {"python", "shell"}
FLEET_MAX = 16
ZONES = "abc"
WATCH_PERIOD_S = 5
STOP_PATIENCE_S = 10

INSTRUCTIONS = """
mayfly is serving. In another terminal, paste:

  export MAYFLY_URL={url} MAYFLY_TOKEN={token}
  api() {{ curl -sS -H "Authorization: Bearer $MAYFLY_TOKEN" "$MAYFLY_URL/v1/$1" "${{@:2}}"; }}
  id=$(api sessions -d '{{}}' | jq -r .id)
  api sessions/$id/exec -d '{{"code": "print(6 * 7)"}}'
  api sessions/$id -X DELETE

The console opens once with {link}
`mayfly console` prints another link.

The client is {client}, and the log is {log}.
Ctrl-C stops it and removes its state.
"""


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/run",
        description="Installs what is missing, builds mayfly and starts it with fresh state.",
    )
    place = parser.add_mutually_exclusive_group()
    place.add_argument("--emulated", action="store_true", help="use an emulated KVM host")
    place.add_argument(
        "--fleet",
        type=int,
        choices=range(1, FLEET_MAX + 1),
        metavar="N",
        help="start N daemons, etcd, HAProxy and SeaweedFS, with no way out to any network",
    )
    parser.add_argument(
        "--host", choices=matrix.NAMES, help=f"which of the tested hosts; {matrix.AMD} if emulated"
    )
    parser.add_argument("--config", type=Path, metavar="FILE", help="settings to lay over ours")
    parser.add_argument(
        "command",
        nargs="*",
        metavar="-- CMD",
        help="run this with MAYFLY_URL and MAYFLY_TOKEN set, then clean up and exit as it did",
    )
    # All after the first "--" is the command, with any "--" of its own.
    split = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    arguments = parser.parse_args(sys.argv[1:split])
    arguments.command += sys.argv[split + 1 :]
    if arguments.host and arguments.fleet:
        parser.error("a fleet runs on this machine, so it takes no --host")
    arguments.host = arguments.host or (matrix.AMD if arguments.emulated else None)
    return arguments


def as_caller(command: Sequence[str]) -> list[str]:
    """If the script went through sudo by itself, the command runs as the user who called it."""
    if not (caller := os.environ.get("MAYFLY_CALLER")):
        return list(command)
    user = pwd.getpwuid(int(caller))
    switch = ["setpriv", f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}", "--init-groups"]
    return [*switch, "--", *command]


def callers_path(programs: Path) -> str:
    return f"{programs}:{os.environ.get('MAYFLY_CALLER_PATH', os.environ.get('PATH', os.defpath))}"


def way_back(*namespaces: tuple[str, str]) -> list[str]:
    """The start of a command that runs where this process is now, wherever it goes later."""
    way = ["nsenter", f"--wdns={os.getcwd()}"]
    for option, name in namespaces:
        fd = os.open(f"/proc/self/ns/{name}", os.O_RDONLY)
        os.set_inheritable(fd, True)
        way.append(f"--{option}=/proc/{os.getpid()}/fd/{fd}")
    return way


def run_command(
    command: list[str], daemon: Daemon | fleet.Fleet, url: str, way: Sequence[str] = ()
) -> int:
    environment = dict(os.environ, MAYFLY_URL=url, MAYFLY_TOKEN=daemon.token)
    environment["PATH"] = callers_path(daemon.program.parent)
    for name in "MAYFLY_CALLER_PATH", "MAYFLY_CALLER":
        environment.pop(name, None)
    command = as_caller(command)
    try:
        process = subprocess.Popen([*way, *command], env=environment)
    except OSError as error:
        say(f"cannot run {command[0]}: {error.strerror}")
        return 127 if isinstance(error, FileNotFoundError) else 126
    with process:
        try:
            status = process.wait()
        finally:
            process.terminate()
            if not has_ended(process, STOP_PATIENCE_S):
                process.kill()
    return status if status >= 0 else 128 - status


def introduce(daemon: Daemon | fleet.Fleet, url: str, way: Sequence[str] = ()) -> int:
    say(f'running: mayfly run --image python -- python3 -c "{SAMPLE}"')
    status = run_command(
        ["mayfly", "run", "--image=python", "python3", "-c", SAMPLE], daemon, url, way
    )
    client = daemon.program.with_name("mayfly")
    if status == 0:
        environment = dict(os.environ, MAYFLY_URL=url, MAYFLY_TOKEN=daemon.token)
        link = subprocess.check_output(
            [*way, client, "console"], env=environment, text=True
        ).strip()
        values = {"token": daemon.token, "client": client, "log": daemon.log, "link": link}
        print(INSTRUCTIONS.format(url=url, **values), file=sys.stderr, flush=True)
    return status


def serve(daemon: Daemon, url: str, command: list[str]) -> int:
    if command:
        return run_command(command, daemon, url)
    if status := introduce(daemon, url):
        return status
    while daemon.is_running():
        time.sleep(WATCH_PERIOD_S)
    raise Failure(f"mayflyd has stopped:\n{last_lines(daemon.log_text())}")


def run_fleet(arguments: argparse.Namespace, built: artifacts.Artifacts, *overlays: Path) -> int:
    """HAProxy's port and the caller's command stay outside the fleet's namespaces."""
    fleet.fetch()
    listener = socket.create_server(("127.0.0.1", 0))
    way_out = way_back(("net", "net"), ("mount", "mnt"))
    seal()
    with contextlib.ExitStack() as stack:
        say(f"starting SeaweedFS, etcd, HAProxy and {arguments.fleet} daemons")
        network = stack.enter_context(Internet(stack.enter_context(LocalHost())))
        hosts = stack.enter_context(fleet.Fleet(stack.enter_context(S3(network)), built, listener))
        for index in range(arguments.fleet):
            zone = hosts.folder / f"zone-{index}.conf"
            zone.write_text(f"[fleet]\nzone = {ZONES[index % len(ZONES)]}\n")
            hosts.add(f"h{index + 1}", zone, *overlays)
        hosts.wait_for(*hosts.daemons)
        if arguments.command:
            return run_command(arguments.command, hosts, hosts.url, way_out)
        if status := introduce(hosts, hosts.url, way_out):
            return status
        for name, daemon in hosts.daemons.items():
            say(f"{name} is process {daemon.pid}, and logs to {daemon.log}")
        while any(daemon.is_running() for daemon in hosts.daemons.values()):
            time.sleep(WATCH_PERIOD_S)
    raise Failure("every daemon has stopped")


def run_in_debian_13(arguments: argparse.Namespace) -> NoReturn:
    """The caller's command comes back out, to this system and a client that was built for it."""
    options = [f"--host={matrix.AMD}"]
    config = arguments.config and arguments.config.resolve()
    if config:
        options.append(f"--config={config}")
    if arguments.command:
        path = callers_path(artifacts.build_programs() / "bin")
        options += ["--", *way_back(("mount", "mnt")), "env", f"PATH={path}"]
        options += as_caller(arguments.command)
    command = debian13.inside("run", *options, shared=config and config.parent)
    os.execvp(command[0], tuple(command))


def choose_isolation(arguments: argparse.Namespace) -> tuple[str, str]:
    """The daemon itself decides, and says why, so that only what it will use is built."""
    wanted = matrix.MACHINES[arguments.host].isolation if arguments.host else "auto"
    with tempfile.NamedTemporaryFile("w") as default:
        print(f"isolation = {wanted}", file=default, flush=True)
        configs = [f"--config={path}" for path in (default.name, arguments.config) if path]
        program = artifacts.build_programs() / "bin/mayflyd"
        check = subprocess.run([program, "--check", *configs], capture_output=True, text=True)
    found = re.search(r"isolation: (\w+), since (.*)", check.stdout)
    if not found:
        raise Failure(check.stderr.strip())
    return found[1], "the chosen host has it" if found[1] == wanted else found[2]


def first_images(config: Path | None) -> set[str]:
    """All of them, if the config lets callers pass the relay by, or hides their bytes from it."""
    names = set(artifacts.image_recipes())
    words = set(re.findall(r"[\w-]+", config.read_text(errors="replace").lower() if config else ""))
    return names if words & {"listen", "tls", "images_dir"} else FIRST_IMAGES | names & words


def main() -> int:
    arguments = parse_arguments()
    if arguments.host == matrix.DEBIAN_13:
        if not packages.IS_DEBIAN_13:
            run_in_debian_13(arguments)
        arguments.host = matrix.AMD
    isolation, reason = choose_isolation(arguments)
    say(f"sessions use {isolation} isolation, since {reason}")
    overlays = [arguments.config] if arguments.config else []
    if arguments.fleet:
        return run_fleet(arguments, artifacts.build_for(isolation), *overlays)
    first = first_images(arguments.config)
    built = artifacts.build_for(isolation, first)
    with matrix.MACHINES[arguments.host].host() if arguments.host else LocalHost() as host:
        images = on_demand.Images(host.run_dir / "images", first)
        say("starting mayflyd, and filling its warm pools")
        with Daemon(host, dataclasses.replace(built, images=images.folder), *overlays) as daemon:
            if not images.missing:
                return serve(daemon, daemon.url, arguments.command)
            with on_demand.Relay(daemon, images) as relay:
                return serve(daemon, relay.url, arguments.command)


if __name__ == "__main__":
    run_main(main)
