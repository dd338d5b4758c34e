/* Stand-in: sorts points by their distance from the origin, with its own quicksort and with the library's. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { POINTS = 2000 };
typedef struct { int x, y, z; double distance; } Point;

static int nearer(const void *left, const void *right) {
    double a = ((const Point *)left)->distance, b = ((const Point *)right)->distance;
    return (a > b) - (a < b);
}

void quicksort(Point *points, int count) {
    while (count > 1) {
        Point pivot = points[count / 2];
        int low = 0, high = count - 1;
        while (low <= high) {
            while (nearer(points + low, &pivot) < 0)
                low++;
            while (nearer(points + high, &pivot) > 0)
                high--;
            if (low <= high) {
                Point held = points[low];
                points[low++] = points[high];
                points[high--] = held;
            }
        }
        quicksort(points, high + 1);
        points += low;
        count -= low;
    }
}

int main(void) {
    static Point ours[POINTS], theirs[POINTS];
    unsigned state = 17;
    for (int at = 0; at < POINTS; at++) {
        state = state * 1664525 + 1013904223;
        int x = state >> 24, y = state >> 16 & 255, z = state >> 8 & 255;
        ours[at] = theirs[at] = (Point){x, y, z, sqrt(x * x + y * y + z * z)};
    }
    quicksort(ours, POINTS);
    qsort(theirs, POINTS, sizeof *theirs, nearer);
    for (int at = 0; at < POINTS; at++) {
        if (nearer(ours + at, theirs + at))
            return 1;
        if (at % 200 == 0)
            printf("%d %d %d\n", ours[at].x, ours[at].y, ours[at].z);
    }
    return 0;
}
