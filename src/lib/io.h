/* Blocking reads and writes that do the whole job. All return zero or a negative errno. */
#pragma once

#include <sys/types.h>
#include <unistd.h>

#include "lib/buffer.h"

int write_all(int fd, const void *data, size_t size);
int write_all_at(int fd, const void *data, size_t size, uint64_t offset);
/* -ENODATA if the file ends first. */
int read_all_at(int fd, void *data, size_t size, uint64_t offset);

/* Reads the start of a small file as a string. */
int read_text(int directory, const char *path, char *text, size_t capacity);
/* From a file of "key value" lines, such as a cgroup's; or with an empty key, from a file that is
 * one number. Zero if it is not there. */
uint64_t read_counter(int directory, const char *path, const char *key);
/* Appends a whole file, or with NULL standard input, and a terminator that the size does not count.
 * -EFBIG past `most` bytes. */
int read_file(const char *path, size_t most, struct buffer *text);
/* The first line of a small file that people may have written, without a BOM or blanks around it.
 * A string to free. */
int read_first_line(const char *path, char **ret_line);
/* Writes to a file that exists, such as a cgroup's, in one call. */
int write_text(int directory, const char *path, const char *format, ...) PRINTF_LIKE(3, 4);

/* Replaces a file, all or nothing, and durably. */
int replace_file(const char *path, const void *data, size_t size, mode_t mode);

/* The folders above `path`, where they are missing. */
int make_parents(const char *path);
/* Removes a file, or a folder with all that is in it. Follows no link, and takes any depth. */
int remove_tree(const char *path);
/* The same. If something within it stays, this gives that path, to free. */
int remove_tree_or_name(const char *path, char **ret_culprit);

/* Every descriptor from this one up. */
void close_from(int first);
