"""Runs the proofs in tests/proofs with CBMC. Each must hold, and must fail without each check."""

import os
import re
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from harness import cache, packages, tools
from harness.shell import CHECKOUT, Command, last_lines, run_main
from harness.tidy import with_headers

PASSED = cache.ROOT / "proofs"
OPTIONS = (
    "-D_GNU_SOURCE -Iinclude -Isrc --no-malloc-may-fail --drop-unused-functions --slice-formula"
)


@dataclass(frozen=True)
class Mutant:
    """The source with one check replaced, and the words of the property that must then fail."""

    check: str
    replacement: str
    breaks: str


@dataclass(frozen=True)
class Proof:
    name: str
    source: str
    options: str
    mutants: list[Mutant]


# It is quicker at 64-bit arithmetic than the built-in solver.
CADICAL = "--external-sat-solver cadical"
IN_ONE_REGION = "all in one region"
PROOFS = [
    Proof(
        "translation",
        "src/jailed/vmm/memory.c",
        f"-DREAD --unwind 3 {CADICAL}",
        [
            Mutant("size > region->size ||", "", IN_ONE_REGION),
            Mutant("address - region->address > region->size - size", "false", IN_ONE_REGION),
        ],
    ),
    Proof(
        "translation",
        "src/jailed/vmm/memory.c",
        f"-DWRITE --unwind 3 --unwindset bitmap_fill.0:5 {CADICAL}",
        [
            Mutant("region->size - size)", "region->size)", "outside object bounds in bitmap"),
        ],
    ),
    Proof(
        "file_mapping",
        "src/jailed/vmm/memory.c",
        "--unwind 9",
        [
            Mutant("(offset | size | file_offset)", "(offset | file_offset)", "whole pages"),
            Mutant("memory->cut_count + 2 > CUTS_MAX", "false", "within their limit"),
        ],
    ),
    Proof(
        "chain",
        "src/jailed/vmm/virtio/queue.c",
        "-DCHAIN_PARTS_MAX=8 --unwind 10",
        [
            Mutant("index >= queue->size ||", "", "reads within the table"),
            Mutant("length < MIN(queue->size, CHAIN_PARTS_MAX)", "true", "unwinding assertion"),
            Mutant(
                "MIN(queue->size, CHAIN_PARTS_MAX)", "MIN(queue->size, 9)", "each part has a place"
            ),
            Mutant(
                "descriptor->len > CHAIN_BYTES_MAX", "descriptor->len > SIZE_MAX", "not too large"
            ),
            Mutant("if (!data)", "if (false)", "each part was translated"),
            Mutant("waiting > queue->size", "false", "no more is offered than fits"),
        ],
    ),
]


def judge(cbmc: Command, proof: Proof, mutant: Mutant | None) -> bool:
    harness, source = CHECKOUT / f"tests/proofs/{proof.name}.c", CHECKOUT / proof.source
    title = f"{proof.name} ({proof.options.split()[0]})" + (
        f" without `{mutant.check}`" if mutant else ""
    )
    inputs = with_headers(harness) + with_headers(source)
    stamp = PASSED / cache.key_of(str(cbmc), OPTIONS, proof.options, str(mutant), *inputs)
    if not stamp.exists():
        text = source.read_text()
        if mutant and text.count(mutant.check) != 1:
            print(f"{title}: FAILED, since {proof.source} does not have that once", flush=True)
            return False
        with tempfile.NamedTemporaryFile("w", suffix=".c") as copy:
            copy.write(text.replace(mutant.check, mutant.replacement) if mutant else text)
            copy.flush()
            command: Command = [*cbmc, harness, copy.name, *f"{OPTIONS} {proof.options}".split()]
            output = subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True)
        expected = f"{re.escape(mutant.breaks)}.*: FAILURE" if mutant else "VERIFICATION SUCCESSFUL"
        if not re.search(expected, output.stdout):
            said = (
                "\n".join(re.findall(".*FAILURE", output.stdout)) or output.stdout + output.stderr
            )
            print(f"{title}: FAILED\n{last_lines(said)}", flush=True)
            return False
        stamp.touch()
    print(f"{title}: {'fails, as it must' if mutant else 'holds'}", flush=True)
    return True


def main() -> int:
    packages.install(packages.PROOFS)
    cbmc = tools.cbmc()
    PASSED.mkdir(exist_ok=True)
    runs = [(proof, mutant) for proof in PROOFS for mutant in (None, *proof.mutants)]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as threads:
        return 0 if all([*threads.map(lambda run: judge(cbmc, *run), runs)]) else 1


if __name__ == "__main__":
    run_main(main)
