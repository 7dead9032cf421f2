/* What the core and the guest agent say to each other.
 *
 * One connection carries one operation. The core opens it with a REQUEST frame, a JSON object
 * whose "op" names the operation; docs/internals/protocols.md lists them. Either side ends an
 * operation by closing the connection. The core treats every frame from the agent as hostile. */
#pragma once

#include <stdint.h>

#define AGENT_PROTOCOL_VERSION 1
#define AGENT_VSOCK_PORT 5000

/* While an operation is open and has nothing else to say, the agent sends heartbeats. */
#define AGENT_HEARTBEAT_MS 2000

#define AGENT_DATA_MAX ((size_t)64 * 1024)
#define AGENT_REPLY_MAX ((size_t)1024 * 1024)
/* Of any frame of JSON. */
#define AGENT_VALUES_MAX 250000
#define AGENT_CONTAINERS_MAX 25000
#define AGENT_DEPTH_MAX 32
/* For the operations that no caller asked for. */
#define AGENT_REPORT_MAX ((size_t)128 * 1024)
#define AGENT_REQUEST_MAX ((size_t)32 * 1024 * 1024)

/* How much of an exec's output the agent keeps when nobody is reading. */
#define AGENT_OUTPUT_WINDOW ((size_t)1024 * 1024)
/* How much of the end of an exec's output survives its limit. */
#define AGENT_OUTPUT_TAIL ((size_t)64 * 1024)
/* And of what is written after an exec, or between cells. */
#define AGENT_LATE_OUTPUT_MAX ((size_t)256 * 1024)

/* The budget for all the JSON events of one exec. Each costs its size, and a fixed amount for the
 * memory that it takes once it is parsed. */
#define AGENT_RESULTS_MAX ((size_t)16 * 1024 * 1024)
#define AGENT_EVENT_COST 2048
/* Of one of them. */
#define AGENT_EVENT_MAX ((size_t)4 * 1024 * 1024)

#define AGENT_REFUSED_MAX 20
#define AGENT_ARTIFACTS_MAX 1000
#define AGENT_CONTEXTS_MAX 64
#define WORKSPACE "/workspace"

enum frame_kind {
    FRAME_REQUEST = 1, /* JSON, to the agent */
    FRAME_REPLY,       /* JSON: success, or the go-ahead for data */
    FRAME_REFUSAL,     /* JSON {"errno", "detail"}: the operation failed */
    FRAME_DATA,        /* bytes of a file or of standard input */
    FRAME_END,         /* no more data: what was sent is whole */
    FRAME_HEARTBEAT,

    /* The events of an exec. Each carries its number in `sequence`. */
    FRAME_START,  /* JSON */
    FRAME_STDOUT, /* bytes, never cut inside a UTF-8 character */
    FRAME_STDERR,
    FRAME_RESULT, /* JSON */
    FRAME_ERROR,  /* JSON */
    FRAME_GAP,    /* JSON */
    FRAME_EXIT,   /* JSON */

    FRAME_KIND_COUNT,
};

/* Little-endian, followed by `size` bytes. */
struct frame_header {
    uint32_t size;
    uint32_t kind;
    uint64_t sequence;
};
