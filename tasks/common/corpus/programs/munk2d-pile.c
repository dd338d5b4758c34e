/* Drops boxes and balls into a trough. */
#include "chipmunk/chipmunk.h"
#include "workload.h"

int main(void) {
    enum { BODIES = 150 };
    cpBody *bodies[BODIES];
    cpSpace *space = cpSpaceNew();
    cpSpaceSetGravity(space, cpv(0, -100));
    for (int side = -1; side <= 1; side += 2)
        cpSpaceAddShape(space, cpSegmentShapeNew(cpSpaceGetStaticBody(space), cpv(0, -20), cpv(side * 200, 200), 2));
    for (int at = 0; at < BODIES; at++) {
        cpBody *body = bodies[at] = cpSpaceAddBody(space, cpBodyNew(1, 20));
        cpBodySetPosition(body, cpv(at % 10 * 11.0 - 50 + draw(3), at / 10 * 11.0 + 50));
        cpShape *shape = at % 2 ? cpBoxShapeNew(body, 8, 9, 0) : cpCircleShapeNew(body, 4.5, cpvzero);
        cpShapeSetFriction(cpSpaceAddShape(space, shape), 0.5);
    }
    for (int step = 0; step < 450; step++) cpSpaceStep(space, 1 / 60.0);
    for (int at = 0; at < BODIES; at++) note((int64_t)(cpBodyGetPosition(bodies[at]).y * 100));
    return report();
}
