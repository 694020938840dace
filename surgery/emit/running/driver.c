// The C side of compiled.py, which writes serve.inc.

#define _POSIX_C_SOURCE 199309L
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#ifdef _WIN32
#include <fcntl.h>
#include <io.h>
#endif

static int32_t rank, shape[64], array_count;
static void *arrays[1 << 16];

static int receive(void *to, size_t bytes) { return fread(to, 1, bytes, stdin) == bytes; }

static size_t size_of(int32_t count, const int32_t *dims) {
    return count ? (size_t)dims[0] * size_of(count - 1, dims + 1) : 1;
}

// Each array gets exactly its own size, so that a sanitizer sees any overrun.
void *read_array(size_t width) {
    if (!receive(&rank, 4) || !receive(shape, 4 * (size_t)rank)) abort();
    void *data = arrays[array_count++] = malloc(size_of(rank, shape) * width);
    if (!receive(data, size_of(rank, shape) * width)) abort();
    return data;
}

void write_array(const void *data, size_t width, int32_t count, const int32_t *dims) {
    fwrite(&count, 4, 1, stdout);
    fwrite(dims, 4, (size_t)count, stdout);
    fwrite(data, width, size_of(count, dims), stdout);
}

double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

#define READ(field) field = read_array(sizeof *field)
#define WRITE(field) write_array(field, 4, sizeof field##_shape / 4, field##_shape)
#define WRITE_FLAT(field) write_array(field, sizeof *field, 1, (int32_t[]){sizeof field / sizeof *field})
#define TIME(call) \
    struct { int32_t status, allocated; double seconds; } reply = {0, 0, 1e9}; \
    while (number--) { \
        double start = now(); \
        reply.status = (int32_t)call; \
        double seconds = now() - start; \
        if (seconds < reply.seconds) reply.seconds = seconds; \
    } \
    fwrite(&reply, sizeof reply, 1, stdout); \
    if (reply.status) return

#include "serve.inc"

int main(void) {
#ifdef _WIN32
    _setmode(_fileno(stdin), _O_BINARY);
    _setmode(_fileno(stdout), _O_BINARY);
#endif
    fputs("ready", stdout);
    fflush(stdout);
    for (int32_t request[3]; receive(request, sizeof request); fflush(stdout)) {
        serve(request[0], request[1], request[2]);
        while (array_count) free(arrays[--array_count]);
    }
    return 0;
}
