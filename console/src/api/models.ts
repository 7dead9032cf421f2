// Written from docs/openapi.yaml by scripts/harness/client_models.py.

export interface Start {
    path: "pool" | "restore" | "cold";
    ms?: number;
}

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

export interface Mount {
    name: string;
    path: string;
    writable?: boolean;
    private?: boolean;
    size_bytes?: number;
    id?: number;
    bytes?: number;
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

export interface Session {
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

export interface ExecSummary {
    exec_id: string;
    state: "running" | "exited";
    exit_code: number | null;
    pid: number;
    background: boolean;
    command?: string;
    started_at: string;
}

export interface Reading {
    time: string;
    cpu_percent: number;
    memory_bytes: number;
    disk_bytes: number;
}

export interface Entry {
    name: string;
    type: "file" | "directory" | "symlink" | "other";
    size: number;
    mode: string;
    modified_at: string;
}

export interface Folder {
    items: Entry[];
    next: string | null;
}

export interface Forks {
    items: Session[];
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

export interface WarmCells {
    preload?: string;
    exercise?: string;
}

export interface Finding {
    kind: string;
    place: string;
}

export interface Image {
    name: string;
    version: string;
    digest: string | null;
    bytes: number;
    state: "importing" | "ready" | "failed";
    current: boolean;
    built_in: boolean;
    tenant: string | null;
    error?: string;
    source?: string;
    user?: string;
    cwd?: string;
    env?: Record<string, string>;
    warm_up?: string;
    interpreters?: Record<string, WarmCells>;
    pool?: boolean;
    start?: string;
    ready?: string;
    cpus?: number;
    memory_mib?: number;
    build_cache?: string;
    findings?: Finding[];
    waived_by?: string;
    created_at?: string;
}

export interface LogLine {
    number: number;
    time: string;
    text: string;
}

export interface Volume {
    name: string;
    id: number;
    bytes: number;
    size_bytes?: number;
    writer?: string;
    created_at: string;
}

export interface NetworkCeiling {
    allow?: string[];
    gvisor_allow?: string[];
}

export interface AbusePolicy {
    mining?: "kill" | "report" | "off";
    mining_cpu_percent?: number;
    mining_duration_s?: number;
    exhaustion?: "kill" | "report" | "off";
    exhaustion_hits?: number;
    exhaustion_window_s?: number;
    scanning?: "kill" | "report" | "off";
    scanning_destinations?: number;
    scanning_window_s?: number;
    file_sharing?: "kill" | "report" | "off";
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

export interface Tenant {
    max_concurrent?: number;
    requests_per_s?: number;
    max_open_requests?: number;
    audit_bytes_per_day?: number;
    images?: string[];
    sizes?: string[];
    max_cpus?: number | null;
    max_memory_mib?: number | null;
    max_timeout_s?: number;
    max_lifetime_s?: number | null;
    max_idle_timeout_s?: number | null;
    max_exec_timeout_s?: number | null;
    max_output_bytes?: number | null;
    limits?: Limits;
    volume_bytes?: number;
    image_bytes?: number;
    snapshot_bytes?: number;
    max_snapshot_ttl_s?: number | null;
    max_paused?: number;
    paused_ttl_s?: number | null;
    monthly_budget?: number | null;
    require_kvm?: boolean;
    public_previews?: boolean;
    sudo?: boolean;
    tier?: string;
    priority?: "low" | "normal";
    network?: NetworkCeiling;
    broker_scopes?: string[];
    abuse?: AbusePolicy;
    defaults?: NewSession;
    name?: string;
    created_at?: string;
    sessions?: number;
    paused_sessions?: number;
    stored_bytes?: number;
    flagged?: boolean;
    flag?: Record<string, unknown> | null;
    given?: string[];
    dropped?: string[];
}

export interface Webhook {
    name: string;
    url: string;
    types?: string[];
    created_at: string;
    secret?: string;
    failing_since?: string;
    error?: string;
}

export interface Token {
    id: string;
    name: string | null;
    role: "tenant" | "admin" | "metrics";
    tenants: string[];
    created_at: string;
    expires_at: string | null;
    token?: string;
}

export interface Identity {
    id: string;
    name: string | null;
    role: "tenant" | "admin";
    tenants: string[];
    expires_at: string | null;
}

export interface Provider {
    name: string;
    client_id: string;
    scopes: string;
    authorization_url?: string;
    error?: string;
}

export interface Providers {
    providers: Provider[];
}

export interface SignInLink {
    code: string;
    path: string;
    expires_at: string;
}

export interface SignedIn {
    token: string;
    expires_at: string;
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

export interface UsageRow {
    key?: string | null;
    sessions: number;
    vcpu_seconds: number;
    gib_seconds: number;
    cpu_seconds: number;
    egress_bytes: number;
    download_bytes: number;
    stored_bytes: number;
    stored_gib_days: number;
    cost?: number;
}

export interface UsageReport {
    from: string;
    to: string;
    by: string;
    currency?: string;
    items: UsageRow[];
    total: UsageRow;
    unanswered?: string[];
}

export interface Pool {
    image: string;
    size: string;
    ready: number;
    starting: number;
    target: number;
}

export interface Host {
    host: string;
    isolation: "kvm" | "gvisor";
    time: string;
    isolation_reason: string;
    versions: Record<string, unknown>;
    draining: boolean;
    egress_cut: boolean;
    capacity: Record<string, number>;
    pools: Pool[];
}

export interface Member {
    name: string;
    state: "live" | "cut-off" | "lost";
    url: string;
    zone: string;
    tier: string;
    isolation: "kvm" | "gvisor";
    cpu: string;
    features?: string[];
    runsc?: number[];
    version: string;
    open?: boolean;
    draining?: boolean;
    room?: number;
    sessions?: number;
    pool?: number;
    staging?: number;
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
