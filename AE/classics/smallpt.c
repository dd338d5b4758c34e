/* Stand-in: traces paths among spheres under an even sky. Were they all white, every pixel would be the sky's. */
#include <math.h>
#include <stdio.h>

typedef struct { double x, y, z; } Vector;
typedef struct { Vector centre; double radius, albedo; enum { MATT, MIRROR, GLASS } surface; } Sphere;

static const Sphere scene[] = {
    {{0, -101, 4}, 100, 0.5, MATT}, {{-1.1, 0, 4}, 0.9, 0.9, MIRROR}, {{1.1, 0, 3.5}, 0.9, 0.95, GLASS},
};
static unsigned state = 5;

static double uniform(void) { return (state = state * 1664525 + 1013904223) / 4294967296.0; }
static double dot(Vector a, Vector b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
static Vector along(Vector a, double t, Vector b) { return (Vector){a.x + t * b.x, a.y + t * b.y, a.z + t * b.z}; }
static Vector scaled(double t, Vector a) { return along((Vector){0}, t, a); }
static Vector unit(Vector a) { return scaled(1 / sqrt(dot(a, a)), a); }

static const Sphere *nearest(Vector from, Vector way, double *distance) {
    const Sphere *hit = NULL;
    for (const Sphere *each = scene; each < scene + sizeof scene / sizeof *scene; each++) {
        Vector gap = along(each->centre, -1, from);
        double middle = dot(gap, way), square = middle * middle - dot(gap, gap) + each->radius * each->radius;
        if (square < 0)
            continue;
        double t = middle - sqrt(square) > 1e-6 ? middle - sqrt(square) : middle + sqrt(square);
        if (t > 1e-6 && (!hit || t < *distance)) {
            hit = each;
            *distance = t;
        }
    }
    return hit;
}

static Vector scatter(const Sphere *sphere, Vector way, Vector outward) {
    int entering = dot(way, outward) < 0;
    Vector normal = scaled(entering ? 1 : -1, outward);
    double cosine = -dot(way, normal), index = entering ? 1 / 1.5 : 1.5;
    double bent = 1 - index * index * (1 - cosine * cosine);
    if (sphere->surface == MATT) {
        double z = 2 * uniform() - 1, turn = 6.283185307179586 * uniform(), ring = sqrt(1 - z * z);
        return unit(along(normal, 0.999, (Vector){ring * cos(turn), ring * sin(turn), z}));
    }
    if (sphere->surface == GLASS && bent > 0 && uniform() > 0.04 + 0.96 * pow(1 - cosine, 5))
        return unit(along(scaled(index, way), index * cosine - sqrt(bent), normal));
    return along(way, 2 * cosine, normal);
}

static double light(Vector from, Vector way, int white, int bounces) {
    double distance = 0;
    const Sphere *hit = nearest(from, way, &distance);
    if (!hit || !bounces)
        return !hit;
    from = along(from, distance, way);
    way = scatter(hit, way, unit(along(from, -1, hit->centre)));
    return (white ? 1 : hit->albedo) * light(from, way, white, bounces - 1);
}

int main(void) {
    double totals[2] = {0};
    for (int white = 0; white < 2; white++)
        for (int pixel = 0; pixel < 48 * 16; pixel++) {
            double sum = 0;
            for (int sample = 0; sample < 8; sample++) {
                Vector way = {(pixel % 48 + uniform()) / 32 - 0.75, 0.4 - (pixel / 48 + uniform()) / 20, 1};
                sum += light((Vector){0}, unit(way), white, 60) / 8;
            }
            totals[white] += sum / (48 * 16);
            if (!white)
                printf("%c%s", "@#*+=-:. "[(int)(8 * sum)], pixel % 48 == 47 ? "\n" : "");
        }
    return fabs(totals[1] - 1) > 0.01 || totals[0] < 0.4 || totals[0] > 0.9;
}
