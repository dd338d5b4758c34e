/* Marching squares over a field of blobs. */
#include "cpMarch.c"
#include "workload.h"

static cpVect centres[6];

static cpFloat density(cpVect point, void *unused) {
    cpFloat sum = 0;
    for (int at = 0; at < 6; at++) sum += 40 / (1 + cpvdistsq(point, centres[at]));
    return sum - (int)sum;
}

static void segment(cpVect from, cpVect to, void *unused) { note((int64_t)(1000 * (from.x + to.y))); }

int main(void) {
    for (int round = 0; round < 20; round++) {
        for (int at = 0; at < 6; at++) {
            centres[at].x = draw(30);
            centres[at].y = draw(30);
        }
        (round % 2 ? cpMarchHard : cpMarchSoft)(cpBBNew(0, 0, 30, 30), 200, 200, 0.5, segment, NULL, density, NULL);
    }
    return report();
}
