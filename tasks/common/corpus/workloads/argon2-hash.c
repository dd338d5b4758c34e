#define ARGON2_NO_THREADS
#include "argon2.c"
#include "core.c"
#include "encoding.c"
#include "ref.c"
#undef G
#include "blake2/blake2b.c"
#include "workload.h"

int main(void) {
    char hash[32];
    char *password = PLAIN(24);
    char *salt = PLAIN(16);
    if (argon2id_hash_raw(120, 256, 1, password, 24, salt, 16, hash, sizeof hash) != ARGON2_OK) return 1;
    note_bytes(hash, sizeof hash);
    return report();
}
