"""A real S3 server, SeaweedFS, in the stand-in for the internet."""

import json
import secrets
import subprocess
from pathlib import Path

from harness import internet, tools
from harness.internet import Internet
from harness.shell import Service, wait_until

PORT = 8333
START_TIMEOUT_S = 120


class S3(Service):
    def __init__(self, network: Internet) -> None:
        """The program was fetched before the process was sealed."""
        self.network = network
        self.folder = network.host.run_dir / "s3"
        self.key, self.secret = secrets.token_hex(8), secrets.token_urlsafe(30)
        self.process: subprocess.Popen[bytes] | None = None
        self.curl = (
            f"curl -fsS --aws-sigv4 aws:amz:us-east-1:s3 -u {self.key}:{self.secret}"
            " -H x-amz-content-sha256:UNSIGNED-PAYLOAD"
        )
        self.bucket = f"http://{internet.SITE}:{PORT}/bucket"

    def start(self) -> None:
        self.folder.mkdir()
        credentials = [{"accessKey": self.key, "secretKey": self.secret}]
        identity = {"name": "tests", "credentials": credentials, "actions": ["Admin"]}
        (self.folder / "users.json").write_text(json.dumps({"identities": [identity]}))
        (self.folder / "credentials").write_text(
            f"[default]\naws_access_key_id = {self.key}\naws_secret_access_key = {self.secret}\n"
        )
        options = (
            f"-dir=. -ip=127.0.0.1 -master.peers=none -master.volumeSizeLimitMB=1024 -volume.max=30"
            f" -s3 -s3.ip.bind={internet.SITE} -s3.config=users.json -s3.port.iceberg=0"
        )
        # It puts sockets with fixed names in /tmp.
        script = f"mount -t tmpfs own /tmp && exec {tools.seaweedfs()} server {options} &> log"
        command = ["setpriv", "--pdeathsig=KILL", "unshare", "--mount", "bash", "-c", script]
        self.process = self.network.within(lambda: subprocess.Popen(command, cwd=self.folder))

        def takes_objects() -> bool:
            put = f"{self.curl} -m 5 -X PUT {self.bucket}"
            return (
                self.network.run(f"{put} || true; {put}/ready -d 1 && echo yes || true") == "yes\n"
            )

        wait_until(takes_objects, START_TIMEOUT_S, "SeaweedFS", 0.25)

    def settings(self, prefix: str, port: int = PORT) -> str:
        """A config's section, with a master key that all daemons on this prefix share."""
        key: Path = self.folder / f"{prefix}.key"
        if not key.exists():
            key.write_text(secrets.token_hex(32))
        return (
            f"[snapshots]\ns3_url = http://{internet.SITE}:{port}/bucket/{prefix}\n"
            f"s3_credentials = {self.folder}/credentials\nmaster_key = {key}\n"
        )

    def close(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()
