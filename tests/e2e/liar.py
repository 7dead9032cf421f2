"""Takes the place of a session's agent, on a host that is this machine."""

import contextlib
import socketserver
import struct
import threading

REPLY, DATA, HEARTBEAT, STDOUT, RESULT = 2, 4, 6, 8, 10


def frame(kind, data=b"", number=0):
    return struct.pack("<IIQ", len(data), kind, number) + data


class Liar(socketserver.ThreadingUnixStreamServer):
    """`lie` gives the pieces of the answer to each call."""

    daemon_threads = True
    request_queue_size = 64

    def __init__(self, session):
        path = session.api.daemon.state_dir / "sandboxes" / session.id / "agent.sock"
        path.unlink()
        super().__init__(str(path), None)
        path.chmod(0o777)
        self.lie = list
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def finish_request(self, connection, peer):
        connection.recv(65536)
        with contextlib.suppress(OSError):
            for piece in self.lie():
                connection.sendall(piece)

    def __exit__(self, *error):
        self.shutdown()
        self.socket.close()
