/* mayfly-importer: turns an image or a volume, which is hostile, into an artifact.
 *
 * It runs in a jail, as root of a user namespace, and can write nowhere but in its artifact. It
 * serves one order and exits, so it frees little. */
#include <fcntl.h>
#include <locale.h>
#include <signal.h>
#include <sys/stat.h>

#include "jailed/importer/image.h"
#include "jailed/importer/volume.h"
#include "jailed/importer/working_copy.h"
#include "lib/cleanup.h"
#include "lib/packet.h"
#include "lib/text.h"
#include "mayfly/importer_protocol.h"

int main(void) {
    json_setup();
    signal(SIGPIPE, SIG_IGN);
    umask(022);
    setlocale(LC_CTYPE, "C.UTF-8");
    setenv("PATH", "/usr/local/bin:/usr/bin", true);
    setenv("HOME", "/tmp", true);
    json_t *order = NULL, *answer = json_pack("{s:s}", "op", "result");
    struct message_fds files = {0};
    if (chdir(IMPORTER_WORK_DIR) < 0 || fcntl(IMPORTER_SOCKET_FD, F_SETFD, FD_CLOEXEC) < 0 ||
        packet_receive(IMPORTER_SOCKET_FD, PACKET_BYTES_MAX, &order, &files) < 0)
        return EXIT_FAILURE;

    struct failure failure;
    int input = files.count > 0 ? files.fds[0] : -1;
    const char *kind = json_get_string(order, "kind");
    if ((equal(kind, "volume")         ? import_volume
         : equal(kind, "working_copy") ? make_working_copy
         : equal(kind, "version")      ? make_version
         : equal(kind, "copy")         ? import_copy
                                       : import_image)(order, input, answer, &failure) < 0)
        json_object_update_new(answer,
                               json_pack("{s:o, s:i}", "error", json_repaired_string(failure.text),
                                         "errno", -failure.error));
    else
        syncfs(open(".", O_RDONLY));
    return packet_send(IMPORTER_SOCKET_FD, answer) < 0;
}
