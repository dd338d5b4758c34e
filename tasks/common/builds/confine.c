/* confine mounts|landlock [w|o SOURCE TARGET]... -- DIRECTORY COMMAND...
 *
 * Runs a command that can change only the folders marked `w`. With `mounts`, it gets a mount namespace in which all
 * else is read-only, and each SOURCE appears at its TARGET. One marked `o` takes writes, and forgets them afterwards.
 * With `landlock`, which needs no namespace, nothing is moved and `o` is ignored.
 *
 * This is not Python, since a namespace cannot be entered from a threaded process, and it runs for every timed run. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <mntent.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum { SETUP_FAILED = 125, CREATE_RULESET = 444, ADD_RULE, RESTRICT_SELF };

static int require(int result, const char *what) {
    if (result >= 0) return result;
    fprintf(stderr, "confine: %s: %s\n", what, strerror(errno));
    _exit(SETUP_FAILED);
}

static void put(const char *file, const char *format, unsigned id) {
    int handle = require(open(file, O_WRONLY | O_CLOEXEC), file);
    require(dprintf(handle, format, id, id), file);
}

/* A user namespace may not drop the flags that a mount already has. */
static int remount(const char *folder, unsigned long flags) {
    struct statvfs status;
    if (statvfs(folder, &status)) return -1;
    flags |= status.f_flag & (MS_NOSUID | MS_NODEV | MS_NOEXEC);
    return mount(NULL, folder, NULL, MS_REMOUNT | MS_BIND | flags, NULL);
}

static int overlay(int handle, const char *source, const char *target) {
    struct stat status;
    char options[99];
    if (fstat(handle, &status) || mount("tmpfs", target, "tmpfs", 0, NULL)) return -1;
    require(chdir(target) | mkdir("upper", 0700) | chmod("upper", status.st_mode) | mkdir("work", 0700), target);
    snprintf(options, sizeof options, "lowerdir=%s,upperdir=upper,workdir=work,userxattr", source);
    if (!mount("overlay", target, "overlay", 0, options)) return 0;
    require(umount2(target, MNT_DETACH), target);
    return -1;
}

static void by_mounts(char **rule, int count) {
    unsigned user = geteuid(), group = getegid();
    if (unshare(CLONE_NEWNS)) {
        require(unshare(CLONE_NEWUSER | CLONE_NEWNS), "user namespaces");
        put("/proc/self/setgroups", "deny", 0);
        put("/proc/self/uid_map", "%u %u 1", user);
        put("/proc/self/gid_map", "%u %u 1", group);
    }
    require(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL), "mounting");
    int handles[count + 1]; /* Each source is opened before a mount can hide it. */
    for (int at = 0; at < count; at++) handles[at] = require(open(rule[3 * at + 1], O_PATH | O_CLOEXEC), rule[3 * at + 1]);
    FILE *table = setmntent("/proc/self/mounts", "re");
    require(table ? 0 : -1, "/proc");
    for (struct mntent *each; (each = getmntent(table));) {
        char *folder = each->mnt_dir;
        if (!strcmp(each->mnt_type, "proc") || !strcmp(each->mnt_type, "autofs") || !strcmp(folder, "/dev/shm")) continue;
        /* These errors mean that the mount is out of the command's reach too. */
        if (remount(folder, MS_RDONLY) && errno != ENOENT && errno != EACCES && errno != EINVAL && errno != ENOTCONN)
            require(-1, folder);
    }
    for (int at = 0; at < count; at++, rule += 3) {
        char source[32], *target = rule[2];
        snprintf(source, sizeof source, "/proc/self/fd/%d", handles[at]);
        if (*rule[0] == 'o' && !overlay(handles[at], source, target)) continue;
        require(mount(source, target, NULL, MS_BIND | MS_REC, NULL), target);
        if (*rule[0] == 'w') require(remount(target, 0), target);
    }
}

static void allow(int rules, uint64_t access, const char *folder) {
    struct __attribute__((packed)) { uint64_t access; int32_t handle; } rule = {access, 0};
    rule.handle = require(open(folder, O_PATH | O_CLOEXEC), folder);
    require(syscall(ADD_RULE, rules, 1, &rule, 0), folder);
}

static void by_landlock(char **rule, int count) {
    int version = require(syscall(CREATE_RULESET, NULL, 0, 1), "Landlock");
    /* Writing, removing and making files; from version 2 moving them, and from version 3 truncating them. */
    uint64_t access = 0x1ff2 | (version >= 2) << 13 | (version >= 3) << 14;
    int rules = require(syscall(CREATE_RULESET, &access, sizeof access, 0), "Landlock");
    allow(rules, access, "/dev");
    for (; count--; rule += 3)
        if (*rule[0] == 'w') allow(rules, access, rule[1]);
    require(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) | syscall(RESTRICT_SELF, rules, 0), "Landlock");
}

int main(int count, char **words) {
    int end = 2;
    while (end < count && strcmp(words[end], "--")) end += 3;
    if (end + 2 >= count) return SETUP_FAILED;
    (strcmp(words[1], "mounts") ? by_landlock : by_mounts)(words + 2, (end - 2) / 3);
    require(chdir(words[end + 1]), words[end + 1]);
    execvp(words[end + 2], words + end + 2);
    perror(words[end + 2]);
    return 127;
}
