/* Signatures of abuse: miners' names and hashes, their pools, and file-sharing hosts. Each search
 * gives the entry that matched, which lasts until the next reload; or NULL. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "lib/failure.h"

/* The built-in signatures, and those in the file at `path`, if that is not empty. NULL on failure.
 * This blocks. */
json_t *signatures_read(const char *path, struct failure *failure);
/* Takes the reference. */
void signatures_adopt(json_t *signatures);

bool signatures_have_hashes(void);
const char *signature_of_hash(const char *sha256);
/* The host, or a domain above it, is a pool. */
const char *signature_of_host(const char *host);
/* The same, for a place where anyone can leave a file. */
const char *signature_of_sharing(const char *host);
const char *signature_of_program(const char *path);
/* A miner as the program or its script, or a pool's address among the arguments. */
const char *signature_in_arguments(const json_t *arguments);
/* The same, for each simple command near the start of a shell's line. */
const char *signature_in_command(const char *command);
