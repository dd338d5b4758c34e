#include "calc.h"

static long expression(struct reader *reader, int least);

static int binding(struct token token) {
    switch (token.kind == SYMBOL ? token.value : 0) {
    case '*': case '/': case '%': return 3;
    case '+': case '-': return 2;
    case '&': case '|': return 1;
    default: return 0;
    }
}

static long operand(struct reader *reader) {
    struct token token = reader->next;
    advance(reader);
    if (token.kind == NUMBER)
        return token.value;
    if (token.value == '-')
        return -operand(reader);
    long inside = token.value == '(' ? expression(reader, 1) : 0;
    reader->errors += token.value != '(' || reader->next.kind != SYMBOL || reader->next.value != ')';
    advance(reader);
    return inside;
}

static long expression(struct reader *reader, int least) {
    long left = operand(reader);
    for (int strength; (strength = binding(reader->next)) >= least;) {
        long symbol = reader->next.value;
        advance(reader);
        long right = expression(reader, strength + 1);
        switch (symbol) {
        case '+': left += right; break;
        case '-': left -= right; break;
        case '*': left *= right; break;
        case '&': left &= right; break;
        case '|': left |= right; break;
        default:
            reader->errors += !right;
            left = !right ? 0 : symbol == '/' ? left / right : left % right;
        }
    }
    return left;
}

long evaluate(const char *text, int *errors) {
    struct reader reader = {.rest = text};
    advance(&reader);
    long value = expression(&reader, 1);
    *errors = reader.errors + (reader.next.kind != END);
    return value;
}
