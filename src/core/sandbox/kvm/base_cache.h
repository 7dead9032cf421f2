/* The memory and disk of each base that a sandbox lies on, in origins/NAME, where they outlast the
 * base's rebuilding. Each is authentic: a link to a base that was just sealed or opened, or fetched
 * from the store. Every call blocks. */
#pragma once

#include <stdbool.h>

#include "core/sandbox/kvm/base_files.h"

/* From the folder with its files. If this fails, so does a later capture. */
void base_cache_add(const char *name, const char *folder);
/* Whether it is here. It then stays for an hour at least. */
bool base_cache_touch(const char *name);
int base_cache_open(const char *name, enum base_file file);

/* A folder to fill and then to keep; a path to free, or NULL. */
char *base_cache_draft(void);

/* It stays for as long as that sandbox does. */
int base_cache_note_use(const char *name, const char *sandbox_id);
/* Empty for a sandbox that started cold. */
struct digest_text base_id_of(const char *sandbox_id);

/* Removes those that are of no more use. At a start that is all without a sandbox, since a power
 * cut may have torn them. */
void base_cache_collect(bool is_start);
