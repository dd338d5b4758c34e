/* Stand-in: gradient noise in three dimensions. It is zero at the lattice's points, bounded and continuous. */
#include <math.h>
#include <stdio.h>

static unsigned char shuffled[256];

static double slope(const int corner[3], const double offset[3]) {
    unsigned char hash = 0;
    for (int axis = 0; axis < 3; axis++)
        hash = shuffled[(hash + corner[axis]) & 255];
    double one = offset[hash % 3], other = offset[(hash + 1) % 3];
    return (hash & 16 ? one : -one) + (hash & 32 ? other : -other);
}

static double ease(double t) { return t * t * t * (10 + t * (6 * t - 15)); }

double noise(double x, double y, double z) {
    const double point[3] = {x, y, z};
    double sum = 0;
    for (int which = 0; which < 8; which++) {
        int corner[3];
        double offset[3], weight = 1;
        for (int axis = 0; axis < 3; axis++) {
            corner[axis] = (int)floor(point[axis]) + (which >> axis & 1);
            offset[axis] = point[axis] - corner[axis];
            weight *= 1 - ease(fabs(offset[axis]));
        }
        sum += weight * slope(corner, offset);
    }
    return sum;
}

int main(void) {
    double energy = 0;
    for (unsigned at = 0, state = 3; at < 256; at++) {
        state = state * 1664525 + 1013904223;
        unsigned other = (state >> 16) % (at + 1);
        shuffled[at] = shuffled[other];
        shuffled[other] = (unsigned char)at;
    }
    for (double x = -3; x < 3; x += 0.25)
        for (double y = -3; y < 3; y += 0.375) {
            double value = noise(x, y, x * y);
            if (fabs(value) > 1.5 || fabs(value - noise(x - 1e-6, y, x * y)) > 1e-4 || noise(4 * x, 8 * y, 1) != 0)
                return 1;
            energy += value * value;
        }
    printf("%.5f\n", energy);
    return energy < 1;
}
