// The three calls that `prelude/sys/posix/libproc.py` makes on macOS, answered from Linux's /proc.
#include <dirent.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

struct bsdinfo {
    uint32_t flags, status, exit_status, pid, parent, ids[7];
    char names[48];
    uint32_t rest[6];
    uint64_t start_seconds, start_microseconds;
};

static size_t read_proc(int pid, const char *name, char *text, size_t room) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    FILE *file = fopen(path, "r");
    if (!file) return 0;
    size_t size = fread(text, 1, room, file);
    fclose(file);
    return size;
}

static int64_t microseconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

int proc_listallpids(int *pids, int bytes) {
    if (getenv("DENY_PROCESS_LIST")) return 0;
    int count = 0;
    DIR *folder = opendir("/proc");
    // An entry that is no number gives 0, which macOS lists too.
    for (struct dirent *entry; (entry = readdir(folder)) && (!pids || count < bytes / 4); count++) {
        if (pids) pids[count] = atoi(entry->d_name);
    }
    closedir(folder);
    return pids ? count : count + 20;
}

int proc_pidinfo(int pid, int flavor, uint64_t argument, struct bsdinfo *info, int bytes) {
    char text[1024] = "", state;
    unsigned parent;
    long long ticks;
    if (flavor != 3 || argument || bytes < (int)sizeof *info) return 0;
    if (!read_proc(pid, "stat", text, sizeof text - 1)) return 0;
    char *field = strrchr(text, ')');
    sscanf(field, ") %c %u", &state, &parent);
    if (state == 'Z') return 0;
    for (int skipped = 0; skipped < 20; skipped++) field = strchr(field + 1, ' ');
    sscanf(field, "%lld", &ticks);
    int64_t boot = microseconds(CLOCK_REALTIME) - microseconds(CLOCK_BOOTTIME);
    int64_t start = boot + ticks * 1000000 / sysconf(_SC_CLK_TCK);
    *info = (struct bsdinfo){
        .pid = pid, .parent = parent, .start_seconds = start / 1000000, .start_microseconds = start % 1000000};
    return sizeof *info;
}

int sysctl(int *name, unsigned length, char *answer, size_t *size, void *value, size_t value_size) {
    static const char program[] = "/the/program\0\0\0";
    if (length != 3 || name[0] != 1 || name[1] != 49 || value || value_size) return -1;
    size_t start = sizeof(int) + sizeof program;
    size_t end = start + read_proc(name[2], "cmdline", answer + start, *size - start);
    if (end == start) return -1;
    int count = 0;
    for (size_t at = start; at < end; at++) count += !answer[at];
    memcpy(answer, &count, sizeof count);
    memcpy(answer + sizeof count, program, sizeof program);
    *size = end + read_proc(name[2], "environ", answer + end, *size - end);
    return 0;
}
