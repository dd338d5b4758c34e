// Prints numbers, and reads them back.
#include <cmath>
#include "double-conversion.h"
#include "workload.h"

int main() {
    using namespace double_conversion;
    const DoubleToStringConverter &printer = DoubleToStringConverter::EcmaScriptConverter();
    StringToDoubleConverter reader(0, 0, 0, "inf", "nan");
    for (int round = 0; round < 300000; round++) {
        char text[200];
        StringBuilder builder(text, sizeof text);
        double value = std::ldexp(1 + draw(1 << 30), int(draw(80)) - 60);
        round % 3 ? printer.ToShortest(value, &builder) : printer.ToPrecision(value, 3 + draw(16), &builder);
        int length = builder.position(), read;
        double back = reader.StringToDouble(builder.Finalize(), length, &read);
        note_bytes(&back, sizeof back);
    }
    return report();
}
