#include <lfs.h>
#include "sample.h"

enum { BLOCK = 512, BLOCKS = 256 };
static unsigned char flash[BLOCKS][BLOCK], plain[3000], again[3000];

static int get(const struct lfs_config *c, lfs_block_t block, lfs_off_t at, void *to, lfs_size_t size) {
    return memcpy(to, flash[block] + at, size), 0;
}
static int put(const struct lfs_config *c, lfs_block_t block, lfs_off_t at, const void *from, lfs_size_t size) {
    return memcpy(flash[block] + at, from, size), 0;
}
static int erase(const struct lfs_config *c, lfs_block_t block) { return memset(flash[block], 255, BLOCK), 0; }
static int flush(const struct lfs_config *c) { return 0; }

static const struct lfs_config board = {
    .read = get, .prog = put, .erase = erase, .sync = flush, .read_size = 16, .prog_size = 16, .block_size = BLOCK,
    .block_count = BLOCKS, .cache_size = 64, .lookahead_size = 16, .block_cycles = 5,
};
static const struct lfs_config *volatile config = &board;

int main(void) {
    static lfs_t fs;
    lfs_file_t file;
    lfs_dir_t folder;
    struct lfs_info info;
    char from[] = "in/?", to[] = "out/?";
    fill(plain, sizeof plain);
    if (lfs_format(&fs, config) || lfs_mount(&fs, config) || lfs_mkdir(&fs, "in") || lfs_mkdir(&fs, "out")) return 1;
    for (int turn = 0; turn < 200; turn++) {
        lfs_ssize_t size = 10 + turn * 97 % 2900;
        from[3] = to[4] = 'a' + turn % 20;
        if (lfs_file_open(&fs, &file, from, LFS_O_WRONLY | LFS_O_CREAT)) return 2;
        if (lfs_file_write(&fs, &file, plain, sizeof plain) != sizeof plain) return 3;
        if (lfs_file_truncate(&fs, &file, size) || lfs_file_close(&fs, &file) || lfs_rename(&fs, from, to)) return 4;
        if (lfs_unmount(&fs) || lfs_mount(&fs, config) || lfs_file_open(&fs, &file, to, LFS_O_RDONLY)) return 5;
        if (lfs_file_seek(&fs, &file, 5, LFS_SEEK_SET) != 5) return 6;
        if (lfs_file_read(&fs, &file, again, sizeof again) != size - 5 || memcmp(plain + 5, again, size - 5)) return 7;
        if (lfs_file_close(&fs, &file) || lfs_stat(&fs, from, &info) != LFS_ERR_NOENT) return 8;
    }
    int entries = 0;
    if (lfs_remove(&fs, "in") || lfs_dir_open(&fs, &folder, "out")) return 9;
    while (lfs_dir_read(&fs, &folder, &info) > 0) entries++;
    return entries != 22;
}
