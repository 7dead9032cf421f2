/* mcp: serves sandboxes to an assistant, over the Model Context Protocol. */
#include <fcntl.h>
#include <string.h>

#include "cli/commands.h"
#include "cli/ids.h"
#include "cli/mcp/transports.h"
#include "cli/sessions.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"

#define TEXT_MIN 1000

static int open_folder(const char *shared, struct tool_call *usual, struct failure *failure) {
    if ((usual->folder = open(shared, O_PATH | O_DIRECTORY | O_CLOEXEC)) < 0)
        return fail_errno(failure, "--folder: cannot open %s", shared);
    for (size_t i = 0; i < ARRAY_SIZE(usual->folder_names); i++) {
        char *name = (i ? realpath(shared, NULL) : NULL) ?: copy_string(shared);
        for (size_t end = strlen(name); end > 0 && name[end - 1] == '/';)
            name[--end] = '\0';
        usual->folder_names[i] = name;
    }
    return 0;
}

static int serve(struct invocation *invocation, struct failure *failure) {
    static struct lease lease;
    static struct tool_call usual = {.lease = &lease, .folder = -1};
    const struct listening listening = {option_of(invocation, "listen"),
                                        option_of(invocation, "certificate"),
                                        option_of(invocation, "key")};
    const char *shared = option_of(invocation, "folder");
    uint64_t text_max = ANSWER_TEXT_DEFAULT;
    if (listening.address && (shared || option_of(invocation, "session")))
        return fail(failure, -EINVAL,
                    "--listen serves many users, so it takes neither --folder nor --session");
    if (!listening.address && (client_open(&invocation->client, failure) < 0 ||
                               ids_complete(mcp_verbs, invocation, failure) < 0))
        return failure->error;
    lease =
        (struct lease){session_from_options(invocation, failure), option_of(invocation, "session")};
    if (!lease.wanted || option_number(invocation, "max-output", &text_max, failure) < 0 ||
        (shared && open_folder(shared, &usual, failure) < 0))
        return failure->error;
    if (text_max < TEXT_MIN)
        return fail(failure, -EINVAL, "--max-output must be at least %d", TEXT_MIN);
    usual.answer.text_max = text_max;
    return listening.address ? serve_http(&usual, &listening, failure)
                             : serve_standard_input(&usual, failure);
}

static const struct flag flags[] = {
    {"user", "NAME", "Whom its code runs as: user, or root.", 'u'},
    {"session", "SESSION", "Use that session, and leave it afterwards."},
    {"folder", "PATH", "A folder here that the model may read files from and add files to."},
    {"max-output", "BYTES", "Of text in one answer; 20000."},
    {"listen", "ADDRESS:PORT", "Serve HTTP there, at /mcp, to whoever sends a token."},
    {"certificate", "FILE", "For TLS, with --listen."},
    {"key", "FILE", "The certificate's private key."},
    {0},
};

const struct verb mcp_verbs[] = {
    {"mcp",
     NULL,
     "",
     "Serve a sandbox to an assistant, over MCP on standard input and output, or over HTTP.\n"
     "It is made at the first call, of python-ds if there is that image.",
     "mayfly mcp --allow @pypi --folder ~/shared\nmayfly mcp --listen 127.0.0.1:7431",
     0,
     0,
     serve,
     {session_flags, flags},
     .opens_client = true},
    {0},
};
