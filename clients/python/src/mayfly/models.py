"""Written from docs/openapi.yaml by scripts/harness/client_models.py."""

# flake8: noqa: E501
# fmt: off
from typing import Literal, NotRequired, TypedDict


class Limits(TypedDict):
    disk_bytes: NotRequired[int]
    processes: NotRequired[int]
    disk_bytes_per_s: NotRequired[int]
    disk_ops_per_s: NotRequired[int]
    cpu_s: NotRequired[int]
    egress_bytes: NotRequired[int]
    download_bytes: NotRequired[int]
    connections_per_s: NotRequired[int]


class Network(TypedDict):
    mode: NotRequired[Literal["none", "allow_list"]]
    allow: NotRequired[list[str]]


class Secret(TypedDict):
    value: NotRequired[str]
    file: NotRequired[str]
    vault: NotRequired[str]
    hosts: NotRequired[list[str]]
    header: NotRequired[str]
    query: NotRequired[str]
    methods: NotRequired[list[str]]
    paths: NotRequired[list[str]]
    inject: NotRequired[bool]


class Mount(TypedDict):
    name: str
    path: str
    writable: NotRequired[bool]
    private: NotRequired[bool]
    size_bytes: NotRequired[int]
    id: NotRequired[int]
    bytes: NotRequired[int]


class NewSession(TypedDict):
    tenant: NotRequired[str]
    image: NotRequired[str]
    size: NotRequired[str]
    cpus: NotRequired[int]
    memory_mib: NotRequired[int]
    timeout_s: NotRequired[float]
    idle_timeout_s: NotRequired[float]
    on_timeout: NotRequired[Literal["terminate", "pause"]]
    pause_keeps_memory: NotRequired[bool]
    paused_ttl_s: NotRequired[float]
    cwd: NotRequired[str]
    user: NotRequired[str]
    env: NotRequired[dict[str, str]]
    labels: NotRequired[dict[str, str]]
    limits: NotRequired[Limits]
    network: NotRequired[Network]
    broker_scopes: NotRequired[list[str]]
    secrets: NotRequired[dict[str, Secret]]
    snapshot: NotRequired[str]
    volumes: NotRequired[list[Mount]]


class SessionChange(TypedDict):
    timeout_s: NotRequired[float]
    idle_timeout_s: NotRequired[float]
    paused_ttl_s: NotRequired[float]
    labels: NotRequired[dict[str, str]]
    network: NotRequired[Network]
    secrets: NotRequired[dict[str, Secret | None]]


class Start(TypedDict):
    path: Literal["pool", "restore", "cold"]
    ms: NotRequired[float]


class ShownSecret(TypedDict):
    name: NotRequired[str]
    placeholder: NotRequired[str]
    owner: NotRequired[Literal["session", "tenant"]]
    file: NotRequired[str]
    vault: NotRequired[str]
    hosts: NotRequired[list[str]]
    header: NotRequired[str]
    query: NotRequired[str]
    methods: NotRequired[list[str]]
    paths: NotRequired[list[str]]
    inject: NotRequired[bool]
    version: NotRequired[int]
    metadata: NotRequired[dict[str, str]]
    created_at: NotRequired[str]
    updated_at: NotRequired[str]


class Preview(TypedDict):
    url: NotRequired[str]
    port: NotRequired[int]
    public: bool
    host_header: Literal["localhost", "preview"]
    expires_at: NotRequired[str]
    id: NotRequired[str]
    token_id: NotRequired[str]


class Load(TypedDict):
    cpu_percent: int
    memory_bytes: int
    disk_bytes: int
    execs: int


class SessionInfo(TypedDict):
    id: str
    state: Literal["assigned", "running", "snapshotting", "paused", "terminating", "terminated"]
    tenant: str
    image: str
    image_digest: NotRequired[str]
    image_id: NotRequired[int]
    size: str
    cpus: NotRequired[int]
    memory_mib: NotRequired[int]
    vcpus: NotRequired[int]
    memory_bytes: NotRequired[int]
    host: str
    moves: NotRequired[int]
    isolation: Literal["kvm", "gvisor"]
    start: NotRequired[Start]
    created_at: str
    expires_at: str
    timeout_s: NotRequired[float]
    idle_timeout_s: NotRequired[float | None]
    on_timeout: NotRequired[Literal["terminate", "pause"]]
    pause_keeps_memory: NotRequired[bool]
    paused_ttl_s: NotRequired[float]
    cwd: NotRequired[str]
    user: NotRequired[str]
    env: NotRequired[dict[str, None]]
    labels: NotRequired[dict[str, str]]
    limits: NotRequired[Limits]
    network: NotRequired[Network]
    broker_scopes: NotRequired[list[str]]
    secrets: NotRequired[dict[str, ShownSecret]]
    volumes: NotRequired[list[Mount]]
    previews: NotRequired[dict[str, Preview]]
    snapshot: NotRequired[str]
    parent: NotRequired[str]
    purpose: NotRequired[Literal["build", "volume"]]
    paused_at: NotRequired[str]
    paused_by: NotRequired[Literal["caller", "timeout", "host", "outage"]]
    stored: NotRequired[bool]
    reason: NotRequired[Literal["deleted", "timeout", "idle", "quota", "abuse", "crashed", "host-lost", "store-failed"]]
    cause: NotRequired[str]
    ended_at: NotRequired[str]
    load: NotRequired[Load]


class Destination(TypedDict):
    destination: str
    host: NotRequired[str]
    address: NotRequired[str]
    connections: int
    egress_bytes: int
    download_bytes: int
    refusals: dict[str, int]


class Usage(TypedDict):
    cpu_ms: int
    peak_memory_bytes: int
    disk_bytes: int
    egress_bytes: int
    download_bytes: int
    destinations: list[Destination]


class ForkOptions(TypedDict):
    timeout_s: NotRequired[float]
    labels: NotRequired[dict[str, str]]


class NewSnapshot(TypedDict):
    kind: NotRequired[Literal["workspace", "full"]]
    ttl_s: NotRequired[float]
    name: NotRequired[str]


class Snapshot(TypedDict):
    id: str
    name: NotRequired[str]
    kind: Literal["workspace", "full"]
    bytes: int
    added_bytes: NotRequired[int]
    tenant: str
    session: str
    image: str
    image_digest: NotRequired[str]
    image_id: NotRequired[int]
    size: NotRequired[str]
    labels: NotRequired[dict[str, str]]
    volumes: NotRequired[list[Mount]]
    created_at: str
    expires_at: str


class NewPreview(TypedDict):
    public: NotRequired[bool]
    ttl_s: NotRequired[int]
    host_header: NotRequired[Literal["localhost", "preview"]]


class Terminal(TypedDict):
    rows: NotRequired[int]
    cols: NotRequired[int]


class ExecOptions(TypedDict):
    language: NotRequired[Literal["python", "javascript", "typescript", "java", "r", "bash"]]
    context: NotRequired[str]
    login: NotRequired[bool]
    cwd: NotRequired[str]
    user: NotRequired[str]
    env: NotRequired[dict[str, str]]
    timeout_s: NotRequired[float]
    stdin: NotRequired[str]
    stdin_open: NotRequired[bool]
    max_output_bytes: NotRequired[int]
    artifacts: NotRequired[bool]
    pty: NotRequired[Terminal]


class CellError(TypedDict):
    name: str
    value: str
    traceback: str


class Refusal(TypedDict):
    destination: str
    reason: str
    detail: str


class Artifact(TypedDict):
    path: str
    size: int


class Report(TypedDict):
    exec_id: str
    pid: NotRequired[int]
    state: Literal["running", "exited"]
    exit_code: int | None
    signal: NotRequired[str | None]
    timed_out: NotRequired[bool]
    oom_killed: NotRequired[bool]
    truncated: bool
    duration_ms: NotRequired[int]
    cpu_ms: NotRequired[int]
    stdout: str
    stderr: str
    stdout_base64: NotRequired[str]
    stderr_base64: NotRequired[str]
    results: list[dict[str, str]]
    error: CellError | None
    terminated: NotRequired[Literal["deleted", "timeout", "idle", "quota", "abuse", "crashed", "host-lost", "store-failed"]]
    cause: NotRequired[str]
    not_run: NotRequired[bool]
    context_restarted: NotRequired[bool]
    refused: NotRequired[list[Refusal]]
    artifacts: NotRequired[list[Artifact]]
    artifacts_truncated: NotRequired[bool]


class Entry(TypedDict):
    name: str
    type: Literal["file", "directory", "symlink", "other"]
    size: int
    mode: str
    modified_at: str


class AuditRecord(TypedDict):
    number: int
    hash: str
    recorded_by: NotRequired[str]
    time: NotRequired[str]
    kind: NotRequired[str]
    actor: NotRequired[str]
    tenant: NotRequired[str | None]
    session: NotRequired[str | None]


class Problem(TypedDict):
    type: str
    title: str
    status: int
    detail: str
    request_id: NotRequired[str]
    reason: NotRequired[Literal["deleted", "timeout", "idle", "quota", "abuse", "crashed", "host-lost", "store-failed"]]
    session_id: NotRequired[str]
    stage: NotRequired[str]
    cause: NotRequired[str]
    began: NotRequired[bool | None]
    stored: NotRequired[bool]
    exec_id: NotRequired[str]
    field: NotRequired[str]
    most: NotRequired[float]
