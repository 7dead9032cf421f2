"""Maps a task over many sessions that all start from one prepared snapshot.

    pip install ./clients/python tqdm
    python docs/examples/many_tasks.py --tasks 1000 --at-once 16

Ctrl-C stops it, and leaves no session or snapshot behind.
"""

import argparse
import signal
import sys
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor, wait

from mayfly import Client, MayflyError, Session
from tqdm import tqdm

# Slow work that every task needs is done once.
PREPARE = """
def steps(n):
    count = 0
    while n > 1:
        n, count = 3 * n + 1 if n % 2 else n // 2, count + 1
    return count

table = [steps(n) for n in range(2000)]
"""

client = Client()
labels = {"run": uuid.uuid4().hex}
stopping = threading.Event()


def prepare() -> str:
    with Session.create(client, size="tiny", labels=labels) as session:
        session.run_code(PREPARE).check()
        return session.snapshot(kind="full", ttl_s=86400)["id"]


def run_task(snapshot: str, number: int) -> int:
    if stopping.is_set():
        raise MayflyError("the run was stopped")
    with Session.create(client, snapshot=snapshot, labels=labels) as session:
        return int(session.run_code(f"max(table[:{number + 2}])").check().text or "")


def run_all(snapshot: str, count: int, at_once: int) -> list[int | BaseException]:
    """A task that fails does not stop the others."""
    with ThreadPoolExecutor(at_once) as pool, tqdm(total=count, unit="task") as progress:
        tasks = [pool.submit(run_task, snapshot, number) for number in range(count)]
        while waiting := wait(tasks, timeout=0.2).not_done:
            progress.update(count - len(waiting) - progress.n)
            if stopping.is_set():
                # This ends the tasks that are under way.
                for session in client.sessions(labels):
                    client.delete_session(session["id"])
        progress.update(count - progress.n)
    return [task.exception() or task.result() for task in tasks]


def main() -> int:
    parser = argparse.ArgumentParser()
    parser.add_argument("--tasks", type=int, default=1000)
    parser.add_argument("--at-once", type=int, default=16)
    arguments = parser.parse_args()
    # An exception could come in the middle of a create, whose session nobody would then know of.
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda *unused: stopping.set())

    snapshot = prepare()
    try:
        outcomes = run_all(snapshot, arguments.tasks, arguments.at_once)
    finally:
        client.delete_snapshot(snapshot)
    if stopping.is_set():
        return 130
    answers = [each for each in outcomes if isinstance(each, int)]
    for index, outcome in enumerate(outcomes):
        if isinstance(outcome, BaseException):
            print(f"task {index}: {outcome}", file=sys.stderr)
    print(f"{len(answers)} of {len(outcomes)} succeeded; the largest is {max(answers, default=0)}")
    return 0 if len(answers) == len(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
