"""scripts/fuzz."""

import argparse
import io
import json
import os
import re
import runpy
import shutil
import subprocess
import tarfile
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from harness import artifacts, cache
from harness.shell import CHECKOUT, Command, Failure, output_of, run_main, say

FUZZ = CHECKOUT / "tests/fuzz"
GUEST_COVERAGE_MIN = 90
LIMITS = "-timeout=20 -rss_limit_mb=6000 -malloc_limit_mb=512 -close_fd_mask=2".split()
# Leaks are then looked for once, at the end.
LIMITS.append("-detect_leaks=0")


@dataclass(frozen=True)
class Target:
    program: str
    input_bytes: int
    # Under src, as bash patterns: what its input reaches. Its dictionary has their strings too.
    files: str
    is_for_guests: bool = False

    def sources(self) -> list[Path]:
        """A pattern that matches nothing fails, or coverage would be taken of too little."""
        patterns = " ".join(f"{each}.c" for each in self.files.split())
        found = output_of(["env", "-C", CHECKOUT / "src", "bash", "-c", f"ls {patterns}"])
        return [CHECKOUT / "src" / name for name in found.splitlines()]


TARGETS = {
    "devices": Target(
        "devices",
        1024,
        "jailed/vmm/virtio/* jailed/vmm/{bus,exits,serial,memory,pages,disk} jailed/common/console",
        True,
    ),
    "gateway": Target(
        "gateway", 4096, "jailed/gateway/* lib/egress/{http,mask,masked_range,escapes}", True
    ),
    "broker": Target("broker", 4096, "services/broker/{call,service}", True),
    "preview": Target("preview", 2048, "services/preview/{heads,main,visit}", True),
    "agent": Target(
        "core",
        4096,
        "lib/frame core/sandbox/{agent_call,workspace,control,channel}"
        " core/http/server/{exec_events,agent_stream} core/http/e2b/entries"
        " core/http/v1/{exec_relay,exec_report,download,upload,watch,ports,contexts,execs}"
        " core/session/network/{broker,connect,decision}",
        True,
    ),
    "api": Target("core", 2048, "core/http/routes core/http/{server,v1}/*"),
    "e2b": Target("core", 2048, "core/http/e2b/* core/http/server/connect_framing"),
    "fleet": Target("fleet", 2048, "{core,lib}/fleet/* core/http/{fleet,proxy}/*"),
    "restore": Target(
        "restore",
        1024,
        "jailed/vmm/{state,layer} jailed/vmm/x86/{boot,platform,msr,cpuid,cpuid_table}",
    ),
    "store": Target(
        "store", 1024, "lib/envelope services/storage/{manifest,spans} core/sandbox/kvm/layers"
    ),
    "image": Target(
        "image",
        8192,
        "jailed/importer/{trees,packed_root,rootfs,oci_config,scan,volume} lib/account",
    ),
    "launcher": Target("launcher", 2048, "root/launcher/{main,firewall,ruleset} lib/message"),
    "connector": Target("connector", 1024, "services/connector/* lib/address"),
}


@dataclass
class Outcome:
    name: str
    executions: int = 0
    lines: int = 0
    covered: int = 0
    finding: str = ""

    def is_thin(self) -> bool:
        return (
            TARGETS[self.name].is_for_guests
            and 100 * self.covered < GUEST_COVERAGE_MIN * self.lines
        )

    def __str__(self) -> str:
        share = (
            f"{100 * self.covered / self.lines:.1f}% of {self.lines} lines" if self.lines else ""
        )
        verdict = self.finding or f"under {GUEST_COVERAGE_MIN}%" * self.is_thin()
        return f"{self.name:10} {self.executions:12,} executions  {share:22} {verdict}"


class Fuzzer:
    def __init__(self, name: str, tree: Path, folder: Path) -> None:
        self.name, self.target, self.folder = name, TARGETS[name], folder / name
        self.built = tree / f"tests/fuzz/fuzz-{self.target.program}"
        self.program = self.folder / "program"
        self.archive = FUZZ / f"corpus/{name}.tar.xz"
        self.corpus, self.seeds = self.folder / "corpus", self.folder / "seeds"
        self.sources = self.target.sources()

    def prepare(self) -> None:
        shutil.rmtree(self.seeds, ignore_errors=True)
        self.seeds.mkdir(parents=True)
        self.corpus.mkdir(exist_ok=True)
        # So that a build meanwhile does not change it.
        shutil.copy(self.built, self.program)
        modules = (runpy.run_path(str(path)) for path in sorted(FUZZ.glob("seeds/*.py")))
        (make_seeds,) = (each[f"for_{self.name}"] for each in modules if f"for_{self.name}" in each)
        for number, seed in enumerate(make_seeds()):
            (self.seeds / str(number)).write_bytes(seed)
        if self.archive.exists():
            with tarfile.open(self.archive) as archive:
                archive.extractall(self.corpus)
        text = "".join(path.read_text() for path in self.sources)
        words = {*re.findall(r'"[\w./:*-]{2,24}"', text), r'"\x0a%"', r'"\\u0000"', r'"\x0d\x0a"'}
        (self.folder / "dictionary").write_text("\n".join(sorted(words)) + "\n")

    def run(self, *arguments: str | Path) -> Outcome:
        """Its own PID namespace takes whatever it started along with it."""
        jail = "unshare --pid --fork --kill-child --mount-proc".split()
        command: Command = [
            *jail,
            self.program,
            *LIMITS,
            f"-artifact_prefix={self.folder}/",
            *arguments,
        ]
        log = self.folder / "log"
        environment = {
            "PATH": "/usr/bin",
            "UBSAN_OPTIONS": "print_stacktrace=1",
            "LLVM_PROFILE_FILE": f"{self.folder}/profile.raw",
        }
        with open(log, "wb") as output:
            status = subprocess.call(
                command,
                cwd=self.folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        text = log.read_text(errors="replace")
        outcome = Outcome(self.name, int([0, *re.findall(r"^#(\d+)\t", text, re.MULTILINE)][-1]))
        if status != 0:
            start = re.search(r"^.*(ERROR|runtime error|not so:)", text, re.MULTILINE)
            say(f"{self.name}:\n{text[start.start():][:2500] if start else text[-2500:]}")
            outcome.finding = f"FOUND SOMETHING: see {log}"
        return outcome

    def fuzz(self, seconds: int) -> Outcome:
        """With no time, it replays the seeds and the corpus."""
        length = f"-max_total_time={seconds}" if seconds else "-runs=0"
        options = [length, f"-max_len={self.target.input_bytes}", f"-dict={self.folder}/dictionary"]
        # Quick inputs get more of the time.
        options += ["-len_control=0", "-entropic_scale_per_exec_time=1"]
        outcome = self.run(*options, self.corpus, self.seeds)
        if not outcome.finding:
            profile = self.folder / "profile"
            output_of(["llvm-profdata", "merge", f"{profile}.raw", "-o", profile])
            command: Command = [
                "llvm-cov",
                "export",
                "-summary-only",
                f"-instr-profile={profile}",
                self.program,
            ]
            files = json.loads(output_of(command))["data"][0]["files"]
            wanted = tuple(str(path.relative_to(CHECKOUT)) for path in self.sources)
            counts = [
                each["summary"]["lines"] for each in files if each["filename"].endswith(wanted)
            ]
            if len(counts) != len(wanted):
                raise Failure(f"the fuzzer {self.name} has no counts for some of its files")
            outcome.lines = sum(each["count"] for each in counts)
            outcome.covered = sum(each["covered"] for each in counts)
        return outcome

    def save(self) -> None:
        """Only the inputs that take a branch which no seed and no smaller input takes."""
        seeds, control = set(self.seeds.iterdir()), self.folder / "merge"
        control.unlink(missing_ok=True)
        options = "-merge=1", "-use_counters=0", f"-merge_control_file={control}"
        if self.run(*options, self.seeds, self.corpus).finding:
            raise Failure(f"the corpus of {self.name} cannot be merged")
        self.archive.parent.mkdir(exist_ok=True)
        with tarfile.open(self.archive, "w:xz") as archive:
            kept = sorted(path.read_bytes() for path in set(self.seeds.iterdir()) - seeds)
            for number, data in enumerate(kept):
                entry = tarfile.TarInfo(f"kept-{number}")
                entry.size = len(data)
                archive.addfile(entry, io.BytesIO(data))


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="scripts/fuzz",
        description="Runs the fuzzers, one on each CPU, and prints their executions and coverage.",
    )
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=", ".join(TARGETS))
    parser.add_argument("--minutes", type=float, default=10, help="for each; by default 10")
    parser.add_argument("--replay", action="store_true", help="only the seeds and the kept corpus")
    parser.add_argument("--save", action="store_true", help="keep what is new in tests/fuzz/corpus")
    arguments = parser.parse_args()
    if unknown := set(arguments.targets) - set(TARGETS):
        parser.error(f"there is no target {unknown.pop()}")
    tree = artifacts.build_programs("unit")

    def run(name: str) -> Outcome:
        fuzzer = Fuzzer(name, tree, Path(fresh) if arguments.replay else cache.ROOT / "fuzz")
        fuzzer.prepare()
        outcome = fuzzer.fuzz(0 if arguments.replay else round(60 * arguments.minutes))
        print(outcome, flush=True)
        if arguments.save and not outcome.finding:
            fuzzer.save()
        return outcome

    with tempfile.TemporaryDirectory(dir=cache.ROOT) as fresh:
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as threads:
            outcomes = list(threads.map(run, arguments.targets or TARGETS))
    return 1 if any(each.finding or each.is_thin() for each in outcomes) else 0


if __name__ == "__main__":
    run_main(main)
