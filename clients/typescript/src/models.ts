// Written from docs/openapi.yaml by scripts/harness/client_models.py.

export interface Limits {
    disk_bytes?: number;
    processes?: number;
    disk_bytes_per_s?: number;
    disk_ops_per_s?: number;
    cpu_s?: number;
    egress_bytes?: number;
    download_bytes?: number;
    connections_per_s?: number;
}

export interface Network {
    mode?: "none" | "allow_list";
    allow?: string[];
}

export interface Secret {
    value?: string;
    file?: string;
    vault?: string;
    hosts?: string[];
    header?: string;
    query?: string;
    methods?: string[];
    paths?: string[];
    inject?: boolean;
}

export interface Mount {
    name: string;
    path: string;
    writable?: boolean;
    private?: boolean;
    size_bytes?: number;
    id?: number;
    bytes?: number;
}

export interface NewSession {
    tenant?: string;
    image?: string;
    size?: string;
    cpus?: number;
    memory_mib?: number;
    timeout_s?: number;
    idle_timeout_s?: number;
    on_timeout?: "terminate" | "pause";
    pause_keeps_memory?: boolean;
    paused_ttl_s?: number;
    cwd?: string;
    user?: string;
    env?: Record<string, string>;
    labels?: Record<string, string>;
    limits?: Limits;
    network?: Network;
    broker_scopes?: string[];
    secrets?: Record<string, Secret>;
    snapshot?: string;
    volumes?: Mount[];
}

export interface SessionChange {
    timeout_s?: number;
    idle_timeout_s?: number;
    paused_ttl_s?: number;
    labels?: Record<string, string>;
    network?: Network;
    secrets?: Record<string, Secret | null>;
}

export interface Start {
    path: "pool" | "restore" | "cold";
    ms?: number;
}

export interface ShownSecret {
    name?: string;
    placeholder?: string;
    owner?: "session" | "tenant";
    file?: string;
    vault?: string;
    hosts?: string[];
    header?: string;
    query?: string;
    methods?: string[];
    paths?: string[];
    inject?: boolean;
    version?: number;
    metadata?: Record<string, string>;
    created_at?: string;
    updated_at?: string;
}

export interface Preview {
    url?: string;
    port?: number;
    public: boolean;
    host_header: "localhost" | "preview";
    expires_at?: string;
    id?: string;
    token_id?: string;
}

export interface Load {
    cpu_percent: number;
    memory_bytes: number;
    disk_bytes: number;
    execs: number;
}

export interface SessionInfo {
    id: string;
    state: "assigned" | "running" | "snapshotting" | "paused" | "terminating" | "terminated";
    tenant: string;
    image: string;
    image_digest?: string;
    image_id?: number;
    size: string;
    cpus?: number;
    memory_mib?: number;
    vcpus?: number;
    memory_bytes?: number;
    host: string;
    moves?: number;
    isolation: "kvm" | "gvisor";
    start?: Start;
    created_at: string;
    expires_at: string;
    timeout_s?: number;
    idle_timeout_s?: number | null;
    on_timeout?: "terminate" | "pause";
    pause_keeps_memory?: boolean;
    paused_ttl_s?: number;
    cwd?: string;
    user?: string;
    env?: Record<string, null>;
    labels?: Record<string, string>;
    limits?: Limits;
    network?: Network;
    broker_scopes?: string[];
    secrets?: Record<string, ShownSecret>;
    volumes?: Mount[];
    previews?: Record<string, Preview>;
    snapshot?: string;
    parent?: string;
    purpose?: "build" | "volume";
    paused_at?: string;
    paused_by?: "caller" | "timeout" | "host" | "outage";
    stored?: boolean;
    reason?: "deleted" | "timeout" | "idle" | "quota" | "abuse" | "crashed" | "host-lost" | "store-failed";
    cause?: string;
    ended_at?: string;
    load?: Load;
}

export interface Destination {
    destination: string;
    host?: string;
    address?: string;
    connections: number;
    egress_bytes: number;
    download_bytes: number;
    refusals: Record<string, number>;
}

export interface Usage {
    cpu_ms: number;
    peak_memory_bytes: number;
    disk_bytes: number;
    egress_bytes: number;
    download_bytes: number;
    destinations: Destination[];
}

export interface ForkOptions {
    timeout_s?: number;
    labels?: Record<string, string>;
}

export interface NewSnapshot {
    kind?: "workspace" | "full";
    ttl_s?: number;
    name?: string;
}

export interface Snapshot {
    id: string;
    name?: string;
    kind: "workspace" | "full";
    bytes: number;
    added_bytes?: number;
    tenant: string;
    session: string;
    image: string;
    image_digest?: string;
    image_id?: number;
    size?: string;
    labels?: Record<string, string>;
    volumes?: Mount[];
    created_at: string;
    expires_at: string;
}

export interface NewPreview {
    public?: boolean;
    ttl_s?: number;
    host_header?: "localhost" | "preview";
}

export interface Terminal {
    rows?: number;
    cols?: number;
}

export interface ExecOptions {
    language?: "python" | "javascript" | "typescript" | "java" | "r" | "bash";
    context?: string;
    login?: boolean;
    cwd?: string;
    user?: string;
    env?: Record<string, string>;
    timeout_s?: number;
    stdin?: string;
    stdin_open?: boolean;
    max_output_bytes?: number;
    artifacts?: boolean;
    pty?: Terminal;
}

export interface CellError {
    name: string;
    value: string;
    traceback: string;
}

export interface Refusal {
    destination: string;
    reason: string;
    detail: string;
}

export interface Artifact {
    path: string;
    size: number;
}

export interface Report {
    exec_id: string;
    pid?: number;
    state: "running" | "exited";
    exit_code: number | null;
    signal?: string | null;
    timed_out?: boolean;
    oom_killed?: boolean;
    truncated: boolean;
    duration_ms?: number;
    cpu_ms?: number;
    stdout: string;
    stderr: string;
    stdout_base64?: string;
    stderr_base64?: string;
    results: Record<string, string>[];
    error: CellError | null;
    terminated?: "deleted" | "timeout" | "idle" | "quota" | "abuse" | "crashed" | "host-lost" | "store-failed";
    cause?: string;
    not_run?: boolean;
    context_restarted?: boolean;
    refused?: Refusal[];
    artifacts?: Artifact[];
    artifacts_truncated?: boolean;
}

export interface Entry {
    name: string;
    type: "file" | "directory" | "symlink" | "other";
    size: number;
    mode: string;
    modified_at: string;
}

export interface AuditRecord {
    number: number;
    hash: string;
    recorded_by?: string;
    time?: string;
    kind?: string;
    actor?: string;
    tenant?: string | null;
    session?: string | null;
    [other: string]: unknown;
}

export interface Problem {
    type: string;
    title: string;
    status: number;
    detail: string;
    request_id?: string;
    reason?: "deleted" | "timeout" | "idle" | "quota" | "abuse" | "crashed" | "host-lost" | "store-failed";
    session_id?: string;
    stage?: string;
    cause?: string;
    began?: boolean | null;
    stored?: boolean;
    exec_id?: string;
    field?: string;
    most?: number;
}
