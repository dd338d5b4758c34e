CC = clang
F = -Oz -flto -fuse-ld=lld
all: first second two/first
first: tally.c; $(CC) $(F) -DLIMIT=5 $< -o $@
second: tally.c; $(CC) $(F) -DLIMIT=9 $< -o $@
two/first: tally.c; $(CC) $(F) -DLIMIT=n $< -o $@
