CFLAGS ?= -O2
OBJECTS := $(patsubst %.c,%.o,$(wildcard src/*.c other/*.c))
CPPFLAGS += -Iinclude

check: $(OBJECTS)
	$(CC) $(CFLAGS) $^ -o $@
