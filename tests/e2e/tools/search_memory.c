/* search-memory TEXT[,TEXT]... (PID | FILE)...
 *
 * Prints each text that is in those processes' memory, or in those files. It skips pages that were
 * never touched, and holes, so that a whole guest takes moments. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/text.h"

#define PAGE 4096
#define PAGES_AT_ONCE 512
/* In pagemap: present, or swapped. */
#define PAGE_EXISTS (3ULL << 62)
#define TEXTS_MAX 8

static const char *texts[TEXTS_MAX + 1];

/* Each piece overlaps the next by a page, for a text that lies across their border. */
static void search(int fd, uint64_t start, uint64_t end) {
    static char piece[(PAGES_AT_ONCE + 1) * PAGE];
    for (; start < end; start += sizeof piece - PAGE) {
        ssize_t size = pread(fd, piece, MIN(sizeof piece, end - start), (off_t)start);
        for (const char **text = texts; *text && size > 0; text++)
            if (memmem(piece, size, *text, strlen(*text)))
                puts(*text);
    }
}

static void search_file(const char *path) {
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
        return;
    for (off_t start, end = 0; (start = lseek(fd, end, SEEK_DATA)) >= 0;)
        search(fd, start, end = lseek(fd, start, SEEK_HOLE));
}

static void search_mapping(int memory, int pagemap, uint64_t start, uint64_t end) {
    uint64_t entries[PAGES_AT_ONCE], run = start;
    for (uint64_t page = start, i = 0; page < end; page += PAGE, i = (i + 1) % PAGES_AT_ONCE) {
        if (i == 0 && pread(pagemap, entries, sizeof entries, (off_t)(page / PAGE * 8)) <= 0)
            return;
        if (!(entries[i] & PAGE_EXISTS)) {
            search(memory, run, page);
            run = page + PAGE;
        }
    }
    search(memory, run, end);
}

/* gVisor keeps its guest's memory in a file, of which it has only parts mapped. */
static void search_process(const char *pid) {
    AUTO_FREE char *folder = format_string("/proc/%s", pid);
    FILE *maps = chdir(folder) == 0 ? fopen("maps", "r") : NULL;
    AUTO_CLOSE int memory = open("mem", O_RDONLY), pagemap = open("pagemap", O_RDONLY);
    for (char line[PAGE], *rest; maps && fgets(line, sizeof line, maps);) {
        uint64_t start = strtoull(line, &rest, 16), end = strtoull(rest + 1, &rest, 16);
        if (rest[1] == 'r')
            search_mapping(memory, pagemap, start, end);
    }
    for (int fd = 0; fd < 1024; fd++) {
        AUTO_FREE char *path = format_string("fd/%d", fd);
        char target[PAGE] = "";
        if (readlink(path, target, sizeof target - 1) > 0 && after_prefix(target, "/memfd:"))
            search_file(path);
    }
    if (maps)
        fclose(maps);
}

int main(int argc, char **argv) {
    for (size_t i = 0; argc > 1 && i < TEXTS_MAX; i++)
        texts[i] = strsep(&argv[1], ",");
    for (int i = 2; i < argc; i++)
        (*argv[i] == '/' ? search_file : search_process)(argv[i]);
    return EXIT_SUCCESS;
}
