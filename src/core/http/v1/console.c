#include "core/http/v1/console.h"

#include "core/http/server/problem.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/io.h"
#include "lib/program.h"
#include "lib/text.h"

#define FOLDER "share/mayfly/console"
#define FILE_BYTES_MAX (8 * MIB)

/* The terminal writes style sheets of its own. A style can fetch nothing, and so can leak nothing.
 */
static const char *const headers[][2] = {
    {"Content-Security-Policy",
     "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' "
     "data:; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
     "require-trusted-types-for 'script'; trusted-types guest-frame"},
    {"Cross-Origin-Opener-Policy", "same-origin"},
    {"Cross-Origin-Resource-Policy", "same-origin"},
    {"Referrer-Policy", "no-referrer"},
    {"Cache-Control", "no-cache"},
};

/* The first is also every view's page. */
static struct console_file {
    const char *name, *type;
    struct buffer text;
    char *tag;
} files[] = {
    {"index.html", "text/html; charset=utf-8"},    {"console.js", "text/javascript; charset=utf-8"},
    {"console.css", "text/css; charset=utf-8"},    {"icon.svg", "image/svg+xml"},
    {"licences.txt", "text/plain; charset=utf-8"},
};

void console_load(void) {
    AUTO_FREE char *folder = installed_path(FOLDER);
    for (struct console_file *file = files; file < files + ARRAY_SIZE(files); file++) {
        AUTO_FREE char *path = format_string("%s/%s", folder, file->name);
        if (read_file(path, FILE_BYTES_MAX, &file->text) == 0)
            file->tag =
                format_string("\"%.16s\"", format_digest(digest_of_string(file->text.data)).text);
    }
}

void get_console_file(struct request *request) {
    const struct console_file *file = files;
    for (size_t i = 0; i < ARRAY_SIZE(files); i++)
        if (equal(after_prefix(request->path, CONSOLE_PATH "/"), files[i].name))
            file = &files[i];
    if (!file->tag) {
        refuse(request, NOT_FOUND, "this installation lacks the console's files, in " FOLDER);
        return;
    }
    bool is_known = equal(request_header(request, "If-None-Match"), file->tag);
    reply_constant(request, is_known ? 304 : 200, is_known ? NULL : file->type, &file->text);
    reply_header(request, "ETag", file->tag);
    for (size_t i = 0; i < ARRAY_SIZE(headers); i++)
        reply_header(request, headers[i][0], headers[i][1]);
}
