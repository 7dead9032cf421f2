/* Loading this into a process reseeds its OpenSSL from the kernel. Node has no other way to ask. */

__attribute__((weak)) int RAND_poll(void);

__attribute__((constructor)) static void reseed(void) {
    if (RAND_poll)
        RAND_poll();
}
