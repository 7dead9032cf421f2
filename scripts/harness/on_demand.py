"""Builds a built-in image when a request first asks for it.

Callers reach the daemon through a relay, which copies bytes both ways. It holds back those that
name a missing image until the image is built and the daemon has taken it up.
"""

import contextlib
import re
import shutil
import socket
import socketserver
import threading
from collections.abc import Callable, Collection
from pathlib import Path

from harness import artifacts
from harness.daemon import START_TIMEOUT_S, Daemon
from harness.shell import Failure, Service, say, wait_until

BLOCK = 1 << 16
# Longer than any match, so that one is found also where two blocks meet.
OVERLAP = 128
# What E2B's interpreter asks for when it is given no template.
ALIASES = {"python-ds": "|code-interpreter-v1"}
BROWSERS_LISTING = re.compile(rb"GET /v1/images[ ?].*\nsec-fetch-site:", re.IGNORECASE | re.DOTALL)


def images_named(data: bytes, names: Collection[str]) -> set[str]:
    """In a JSON string or in a path, with or without a version. A listing names them all."""

    def pattern(name: str) -> bytes:
        spellings = re.escape(name) + ALIASES.get(name, "")
        return rf'((?<!\\)"|/v1/images/)({spellings})["@:%/ ]|GET /v1/images[ ?]'.encode()

    return {name for name in names if re.search(pattern(name), data, re.IGNORECASE)}


def copy_bytes(source: socket.socket, sink: socket.socket, see: Callable[[bytes], None]) -> None:
    tail = b""
    try:
        while block := source.recv(BLOCK):
            see(tail + block)
            sink.sendall(block)
            tail = (tail + block)[-OVERLAP:]
    except OSError:
        # Whatever the other side has sent still goes the other way.
        pass
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


class Images:
    """A folder for `images_dir`, which can grow while a daemon uses it."""

    def __init__(self, folder: Path, first: Collection[str]) -> None:
        self.folder, self.lock = folder, threading.Lock()
        self.missing = artifacts.unbuilt_images() - set(first)
        shutil.copytree(
            artifacts.build_images(set(artifacts.image_recipes()) - self.missing),
            folder,
            symlinks=True,
        )

    def add(self, names: Collection[str], daemon: Daemon) -> None:
        with self.lock:
            if not (wanted := self.missing & set(names)):
                return
            for image in artifacts.build_images(wanted).iterdir():
                added = shutil.copytree(image, self.folder / image.name, symlinks=True)
                # The cache is for root alone, which the daemon no longer is.
                (added / "root.erofs").unlink()
                shutil.copy(image / "root.erofs", added)
            daemon.host.run(f"kill -HUP {daemon.pid}")

            def are_listed() -> bool:
                return wanted <= {each["name"] for each in daemon.get("/v1/images")[1]["items"]}

            wait_until(are_listed, START_TIMEOUT_S, "mayflyd to take up the new images")
            self.missing -= wanted


class Relay(Service):
    def __init__(self, daemon: Daemon, images: Images) -> None:
        self.daemon, self.images = daemon, images

    def start(self) -> None:
        relay = self

        class Handler(socketserver.BaseRequestHandler):
            def handle(self) -> None:
                relay.serve(self.request)

        class Server(socketserver.ThreadingTCPServer):
            daemon_threads, request_queue_size = True, socket.SOMAXCONN

        self.server = Server(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server.server_address[1]}"
        threading.Thread(target=self.server.serve_forever, daemon=True).start()

    def supply(self, data: bytes) -> None:
        """The console's list of images does not wait, but has more of them later."""
        names = images_named(data, self.images.missing)
        if names and BROWSERS_LISTING.search(data):
            threading.Thread(target=self.build, args=[names], daemon=True).start()
        elif names:
            self.build(names)

    def build(self, names: Collection[str]) -> None:
        """If that fails, the request goes on, and the daemon says that it has no such image."""
        try:
            self.images.add(names, self.daemon)
        except Failure as failure:
            say(str(failure))

    def serve(self, caller: socket.socket) -> None:
        """It connects only after the first bytes, or the daemon would tire of waiting for them."""
        with contextlib.suppress(OSError):
            self.supply(caller.recv(BLOCK, socket.MSG_PEEK))
            with socket.create_connection(("127.0.0.1", self.daemon.port)) as daemon:
                for each in caller, daemon:
                    each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                requests = threading.Thread(
                    target=copy_bytes, args=(caller, daemon, self.supply), daemon=True
                )
                requests.start()
                copy_bytes(daemon, caller, lambda data: None)
                requests.join()

    def close(self) -> None:
        self.server.shutdown()
        self.server.server_close()
