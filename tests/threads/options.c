#include <sanitizer/asan_interface.h>

/* The search for leaks needs ptrace, which the daemon's filter refuses. */
const char *__asan_default_options(void) {
    return "detect_leaks=0";
}
