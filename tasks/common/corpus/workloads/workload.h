/* Seeded input and a checksum, for every workload. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Volatile, so that no compiler can work out an input. */
static volatile uint64_t workload_seed = 88172645463325252u;
static uint64_t workload_sum;

static inline uint32_t draw(uint32_t below) {
    uint64_t next = workload_seed = workload_seed * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)((next >> 32) * below >> 32);
}

static inline void note(uint64_t value) { workload_sum = (workload_sum ^ value) * 1099511628211u + (workload_sum >> 29); }

static inline void note_bytes(const void *data, size_t size) {
    for (size_t at = 0; at < size; at += 8) {
        uint64_t word = 0;
        if (size - at >= 8) memcpy(&word, (const char *)data + at, 8);
        else memcpy(&word, (const char *)data + at, size - at);
        note(word);
    }
}

static inline int report(void) { return printf("%016llx\n", (unsigned long long)workload_sum) < 0; }

/* One of 2,000 words, of which a few are common, as in prose. Returns its end. */
static inline char *put_word(char *to) {
    uint32_t rank = draw(draw(draw(2000) + 1) + 1), letters = rank * 2654435761u + 12345;
    for (uint32_t left = 2 + rank % 3 + (rank > 50) * (rank % 5); left; left--, letters = letters * 69069 + 1)
        *to++ = "eeeettaaooiinnsshrdlcumwfgypbvkx"[letters >> 27];
    return to;
}

/* `size` bytes of words, with one of `marks` after each. */
static inline char *prose(size_t size, const char *const *marks, uint32_t count) {
    char *text = (char *)calloc(size + 256, 1), *end = text;
    while (end < text + size) {
        end = put_word(end);
        for (const char *mark = draw(3) ? " " : marks[draw(count)]; *mark;) *end++ = *mark++;
    }
    return text;
}

#define PROSE(size, ...) \
    prose(size, (const char *const[]){__VA_ARGS__}, sizeof((const char *const[]){__VA_ARGS__}) / sizeof(char *))
#define PLAIN(size) PROSE(size, " ", " ", ", ", ". ", ".\n")
