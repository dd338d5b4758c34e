// Parses XML, and prints it again.
#include <string>
#include "tinyxml2.h"
#include "workload.h"

static std::string word() {
    char letters[16];
    return std::string(letters, put_word(letters));
}

static std::string element(int depth) {
    std::string name = word(), text = "<" + name;
    for (uint32_t left = draw(3); left; left--) text += " a" + std::to_string(left) + "=\"" + word() + "\"";
    text += ">\n";
    for (uint32_t left = 2 + draw(5); left; left--) text += depth && draw(4) ? element(depth - 1) : word() + " &amp; ";
    return text + "</" + name + ">";
}

int main() {
    std::string text = "<top>";
    while (text.size() < 300000) text += element(4);
    text += "</top>";
    for (int round = 0; round < 20; round++) {
        tinyxml2::XMLDocument document;
        tinyxml2::XMLPrinter printer;
        if (document.Parse(text.c_str())) return 1;
        document.Print(&printer);
        note_bytes(printer.CStr(), printer.CStrSize());
    }
    return report();
}
