/* Colours random graphs that are near the limit of what four colours allow. */
#include "picosat.h"
#include "workload.h"

int main(void) {
    enum { NODES = 100, COLOURS = 4, EDGES = 440 };
    for (int round = 0; round < 6; round++) {
        PicoSAT *solver = picosat_init();
        for (int node = 0; node < NODES; node++) {
            for (int colour = 1; colour <= COLOURS; colour++) picosat_add(solver, node * COLOURS + colour);
            picosat_add(solver, 0);
        }
        for (int edge = 0; edge < EDGES; edge++) {
            int from = draw(NODES), to = (from + 1 + draw(NODES - 1)) % NODES;
            for (int colour = 1; colour <= COLOURS; colour++)
                picosat_add_arg(solver, -(from * COLOURS + colour), -(to * COLOURS + colour), 0);
        }
        note(picosat_sat(solver, 2500));
        note(picosat_propagations(solver));
        picosat_reset(solver);
    }
    return report();
}
