/* Formats commands, and reads them as a server's replies. */
#include "hiredis.h"
#include "workload.h"

int main(void) {
    redisReader *reader = redisReaderCreate();
    for (int round = 0; round < 120000; round++) {
        char key[16], value[16], *command;
        *put_word(key) = *put_word(value) = 0;
        int size = redisFormatCommand(&command, round % 3 ? "HSET user:%s name %s" : "GET page/%s/%s", key, value);
        redisReaderFeed(reader, command, size);
        redisFreeCommand(command);
        for (redisReply *reply; round % 8 == 7 && !redisReaderGetReply(reader, (void **)&reply) && reply;) {
            for (size_t at = 0; at < reply->elements; at++) note_bytes(reply->element[at]->str, reply->element[at]->len);
            freeReplyObject(reply);
        }
    }
    return report();
}
