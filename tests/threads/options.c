#include <sanitizer/asan_interface.h>

/* The search for leaks needs ptrace, which the daemon's filter refuses. Some tests preload a clock.
 */
const char *__asan_default_options(void) {
    return "detect_leaks=0:verify_asan_link_order=0:quarantine_size_mb=1";
}
