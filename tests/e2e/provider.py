"""An OpenID Connect provider on loopback: the package oidc-provider, as provider.mjs sets it up."""

import json
import subprocess
import time
import urllib.request
from urllib.parse import urlencode

from harness.host import free_port
from harness.shell import Service
from node_scripts import node_command

CLIENT_SECRET = "a secret, with spaces & signs"
SETTINGS = """
[oidc.company]
issuer = {issuer}
audience = mayfly
client_id = console
client_secret_file = {secret_file}
name_claim = email

[grant.platform]
provider = company
when = groups=platform
role = admin

[grant.teams]
provider = company
when = email=*@example.org
role = tenant
tenants_claim = groups
tenants_prefix = team-
"""


class Provider(Service):
    def __init__(self, folder):
        self.folder, self.issuer = folder, f"http://127.0.0.1:{free_port()}"
        self.process = None

    def start(self):
        """Each start has new keys."""
        command = [*node_command(self.folder, "provider.mjs"), self.issuer, CLIENT_SECRET]
        pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.process = subprocess.Popen(command, **pipes)
        assert self.process.stdout.readline() == "ready\n"

    def close(self):
        if self.process:
            self.process.kill()
            self.process.communicate()
        self.process = None

    def settings(self):
        (self.folder / "secret").write_text(f"{CLIENT_SECRET}\r\n")
        return SETTINGS.format(issuer=self.issuer, secret_file=self.folder / "secret")

    def token_for_job(self):
        """By the grant that a service uses."""
        fields = {"grant_type": "client_credentials", "client_id": "job"}
        form = urlencode({**fields, "client_secret": CLIENT_SECRET}).encode()
        with urllib.request.urlopen(f"{self.issuer}/token", form) as reply:
            return json.load(reply)["access_token"]

    def sign(self, header=None, key="own", **claims):
        """A token that it would not issue. A claim that is None is left out."""
        usual = {"iss": self.issuer, "aud": "mayfly", "sub": "a", "exp": int(time.time()) + 600}
        claims = {name: value for name, value in (usual | claims).items() if value is not None}
        order = {"header": header or {}, "claims": claims, "key": key}
        print(json.dumps(order), file=self.process.stdin, flush=True)
        return self.process.stdout.readline().strip()
