// Sharpens a grey image, and stretches it if it is dark. It has no schedule.
#include "Halide.h"

using namespace Halide;

struct Sharpen : Generator<Sharpen> {
    Input<Buffer<uint8_t, 2>> photo{"photo"};
    Input<int> strength{"strength"};
    Output<Buffer<int32_t, 2>> result{"result"};

    void generate() {
        Var x("x"), y("y");
        Func edge = BoundaryConditions::repeat_edge(photo), tall("tall"), soft("soft"), peak("peak");
        RDom all(photo);
        tall(x, y) = cast<int>(edge(x, y - 1)) + edge(x, y) + edge(x, y + 1);
        soft(x, y) = tall(x - 1, y) + tall(x, y) + tall(x + 1, y);
        peak() = max(1, maximum(photo(all.x, all.y)));
        result(x, y) = edge(x, y) * (255 / cast<int>(peak()));
        result(x, y) += strength * (9 * cast<int>(edge(x, y)) - soft(x, y));

        photo.set_estimates({{0, 1920}, {0, 1080}});
        result.set_estimates({{0, 1920}, {0, 1080}});
    }
};

HALIDE_REGISTER_GENERATOR(Sharpen, sharpen)
