/* Stand-in: counts the ways to place queens by backtracking, and draws the first for each board. */
#include <stdio.h>

enum { LARGEST = 8 };
struct board { int size, ways, file[LARGEST]; char taken[LARGEST], rising[2 * LARGEST], falling[2 * LARGEST]; };

static void draw(const struct board *board) {
    for (int rank = 0; rank < board->size; rank++) {
        for (int file = 0; file < board->size; file++)
            fputs(board->file[rank] == file ? " Q" : " .", stdout);
        putchar('\n');
    }
}

static void mark(struct board *board, int rank, int file, char held) {
    board->taken[file] = board->rising[rank + file] = board->falling[rank - file + LARGEST] = held;
}

static void place(struct board *board, int rank) {
    if (rank == board->size) {
        if (!board->ways++)
            draw(board);
        return;
    }
    for (int file = 0; file < board->size; file++) {
        if (board->taken[file] || board->rising[rank + file] || board->falling[rank - file + LARGEST])
            continue;
        board->file[rank] = file;
        mark(board, rank, file, 1);
        place(board, rank + 1);
        mark(board, rank, file, 0);
    }
}

int main(void) {
    static const int known[LARGEST] = {1, 0, 0, 2, 10, 4, 40, 92};
    for (int size = 1; size <= LARGEST; size++) {
        struct board board = {.size = size};
        place(&board, 0);
        printf("%d queens: %d way%s\n", size, board.ways, board.ways == 1 ? "" : "s");
        if (board.ways != known[size - 1])
            return 1;
    }
    return 0;
}
