#include "read.c"
#include "alloc.c"
#include "sds.c"
#include "workload.h"

int main(void) {
    enum { REPLIES = 2000 };
    static char wire[REPLIES * 100];
    char *end = wire, word[16];
    for (int at = 0; at < REPLIES; at++) {
        *put_word(word) = 0;
        end += sprintf(end, "*3\r\n:%u\r\n$%zu\r\n%s\r\n+%s\r\n", draw(1u << draw(31)), strlen(word), word, word);
    }
    redisReader *reader = redisReaderCreateWithFunctions(NULL);
    for (int round = 0; round < 100; round++) {
        void *kind;
        redisReaderFeed(reader, wire, end - wire);
        while (redisReaderGetReply(reader, &kind) == REDIS_OK && kind) note((uintptr_t)kind + reader->pos);
    }
    return reader->err || report();
}
