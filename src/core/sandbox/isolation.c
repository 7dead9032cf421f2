#include "core/sandbox/isolation.h"

#include <stdio.h>

#include "core/sandbox/control.h"
#include "core/sandbox/folder.h"
#include "core/sandbox/gvisor/backend.h"
#include "core/sandbox/headroom.h"
#include "core/sandbox/kvm/backend.h"
#include "core/sandbox/lifecycle.h"
#include "core/sandbox/requirements.h"
#include "core/sandbox/slots.h"
#include "core/sandbox/usage.h"
#include "lib/text.h"

static const struct backend *const backends[] = {&kvm_backend, &gvisor_backend};

static struct failure reason;
/* Until the sweep: the ids of adopted sandboxes, as keys. */
static json_t *adopted;

static const struct backend *backend_named(const char *name) {
    return equal(name, gvisor_backend.name) ? &gvisor_backend : &kvm_backend;
}

const char *isolation_reason(void) {
    return reason.text;
}

#define UNPACK_EROFS "mount -o loop,ro root.erofs /mnt && cp -a /mnt root; umount /mnt"

static int check_image(const struct image *image, bool unpacked, struct failure *failure) {
    if (unpacked && !image->has_tree)
        return fail(failure, -ENOENT, "gVisor needs the image %s unpacked. In its folder, run: %s",
                    image->reference,
                    image->is_erofs ? UNPACK_EROFS : "unsquashfs -d root root.squashfs");
    if (!unpacked && image->fd < 0)
        return fail(failure, -ENOENT, "KVM needs the image %s as root.erofs or root.squashfs",
                    image->reference);
    return 0;
}

/* Removes each built-in image that fails. */
static int check_images(const struct backend *backend, struct failure *failure) {
    int result = 0;
    struct image *image;
    for (size_t i = 0; (image = image_at(i));) {
        if (image->id || check_image(image, backend->needs_unpacked_images, failure) == 0) {
            i++;
            continue;
        }
        result = failure->error;
        image_discard(image);
    }
    return result;
}

int isolation_check_images(const struct isolation_settings *given, struct failure *failure) {
    return check_images(backend_named(isolation_choose(given, failure)), failure);
}

int isolation_add_images(struct failure *failure) {
    int result = images_load(isolation_settings()->images_dir, failure);
    return check_images(isolation, failure) ?: result;
}

int isolation_open(const struct isolation_settings *settings, struct failure *failure) {
    isolation_configure(settings);
    isolation = backend_named(isolation_choose(settings, &reason));
    adopted = json_object();
    if (isolation_check_images(settings, failure) < 0 ||
        slots_open(isolation->name, settings, failure) < 0)
        return failure->error;
    return isolation->open(failure);
}

int isolation_start(struct failure *failure) {
    if (folders_prepare(failure) < 0 || usage_start(failure) < 0 || headroom_start(failure) < 0 ||
        slots_start(failure) < 0)
        return failure->error;
    return isolation->start ? isolation->start(failure) : 0;
}

void isolation_forget_image(const struct image *image) {
    if (isolation->forget_image)
        isolation->forget_image(image);
}

static void collect_files(bool is_start) {
    for (size_t i = 0; i < ARRAY_SIZE(backends); i++)
        if (backends[i]->collect_files)
            backends[i]->collect_files(is_start);
}

void isolation_collect_files(void) {
    consoles_forget_old();
    collect_files(false);
}

struct sandbox *sandbox_adopt(const char *id, int slot, const json_t *settings) {
    struct sandbox *sandbox = sandbox_new(slot);
    snprintf(sandbox->id, sizeof sandbox->id, "%s", id);
    sandbox->backend = backend_named(json_get_string(settings, "isolation"));
    sandbox->memory_bytes = json_get_integer(settings, "memory_bytes");
    sandbox->disk_bytes =
        json_get_integer(json_object_get(settings, "limits"), "disk_bytes") / MIB * MIB;
    if (!slot_is_unclaimed(slot) || control_connect(sandbox) < 0) {
        folder_keep_console(id);
        sandbox_unref(sandbox);
        return NULL;
    }
    slot_claim(slot);
    sandbox->backend->adopt(sandbox, json_get_string(settings, "tenant"));
    json_object_set_new(adopted, id, json_true());
    json_object_set_new(adopted, mounted_disk_path(slot).text, json_true());
    return sandbox;
}

void sandboxes_sweep(void) {
    for (int slot; (slot = slot_claim_any()) >= 0;)
        sandbox_destroy(sandbox_new(slot), 0, NULL);
    folders_remove_all_but(adopted);
    collect_files(true);
    json_decref(adopted);
    adopted = NULL;
}

int capture_fetch(struct stored *stored, bool starts, struct capture **ret_capture,
                  struct failure *failure) {
    for (size_t i = 0; i < ARRAY_SIZE(backends); i++)
        if (json_object_get(stored->header, backends[i]->header_key))
            return backends[i]->fetch_capture(stored, starts, ret_capture, failure);
    return fail(failure, -EBADMSG, "%s is corrupt: it has no machine", stored->name);
}
