/* A small calculator, for the manual's commands to work on. */
#include <stddef.h>

enum kind { END, NUMBER, SYMBOL };
struct token { enum kind kind; long value; };
struct reader { const char *rest; struct token next; int errors; };

void advance(struct reader *reader);
long evaluate(const char *text, int *errors);
size_t spell(long number, unsigned base, char *text, size_t room);
