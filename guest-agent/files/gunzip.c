#include "guest-agent/files/gunzip.h"

#include <errno.h>
#include <stdbool.h>
#define ZLIB_CONST
#include <zlib.h>

#include "mayfly/agent_protocol.h"

/* Added to the window's size, it asks zlib for gzip's framing. */
#define GZIP_FRAMING 16

ssize_t gunzip_next(piece_source *source, const void **ret_data) {
    static unsigned char piece[AGENT_DATA_MAX];
    static z_stream stream;
    static bool is_inside_member;
    if (!stream.state && inflateInit2(&stream, MAX_WBITS + GZIP_FRAMING) != Z_OK)
        return -ENOMEM;

    stream.next_out = piece;
    stream.avail_out = sizeof piece;
    while (stream.avail_out == sizeof piece) {
        if (stream.avail_in == 0) {
            const void *data = NULL;
            ssize_t size = source(&data);
            if (size <= 0)
                return size == 0 && is_inside_member ? -EBADMSG : size;
            stream.next_in = data;
            stream.avail_in = size;
        }
        /* A file may have several members, and be padded with zeros. */
        if (!is_inside_member && *stream.next_in == 0) {
            stream.next_in++;
            stream.avail_in--;
            continue;
        }
        int status = inflate(&stream, Z_NO_FLUSH);
        is_inside_member = status != Z_STREAM_END;
        if ((is_inside_member ? status : inflateReset(&stream)) != Z_OK)
            return -EBADMSG;
    }
    *ret_data = piece;
    return (ssize_t)(sizeof piece - stream.avail_out);
}
