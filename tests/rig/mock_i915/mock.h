/* An LD_PRELOAD stand-in for the i915 kernel driver, written from the uapi headers. See ../README.md. */
#pragma once
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <time.h>
#include <unistd.h>

#include <libdrm/i915_drm.h>

#define PCI_ID 0x9a49 /* Tiger Lake GT2: 1 slice, 6 subslices, 16 EUs each */
#define SUBSLICES 6
#define EUS_PER_SUBSLICE 16
#define PCI_SLOT "0000:00:02.0"
#define PCI_DIR "/sys/devices/pci0000:00/" PCI_SLOT
#define NODE "/dev/dri/renderD128"
#define GEM_NAME "mock-i915-gem"
#define PRIVATE_FD_BASE 1024 /* our own fds live up here, out of the app's way */
#define MAX_FILES 256
#define PAGE 4096ull
#define COUNT(a) (sizeof(a) / sizeof((a)[0]))
#define PTR(u64) ((void *)(uintptr_t)(u64))

/* The libc function that one of our wrappers hides. */
#define REAL(fn) ({                            \
    static __typeof__(&fn) next_;              \
    if (!next_) next_ = dlsym(RTLD_NEXT, #fn); \
    next_; })

static inline int log_level(void)
{
    const char *v = getenv("MOCK_I915_LOG");
    return v ? atoi(v) : 0;
}
#define LOG(level, fmt, ...) \
    do { if (log_level() >= (level)) fprintf(stderr, "mock-i915: " fmt "\n", ##__VA_ARGS__); } while (0)

struct bo {
    bool live;
    int fd;        /* backing memfd, or -1 for a userptr object */
    ino_t ino;     /* lets a re-import return the same handle, as the kernel does */
    uint64_t size;
    uint64_t addr; /* GPU address in the latest submission */
    uint8_t *cpu;  /* our own mapping, made on demand */
};

/* One open() of the node.  It is an empty memfd, so dup()s share its inode. */
struct file {
    pid_t opener;
    struct stat id;
    struct bo *bos; /* indexed by handle; 0 is never used */
    uint32_t nbos, last_id;
    uint64_t next_addr;
};

#define FAKE(path) redirect(path, (char[PATH_MAX]){0})

#pragma GCC visibility push(hidden)

/* tree.c */
extern struct stat node_stat;
const char *redirect(const char *path, char *buf);
bool same_file(const struct stat *a, const struct stat *b);

/* gem.c */
extern pthread_mutex_t lock;
struct file *file_by_stat(const struct stat *st);
struct file *file_by_fd(int fd);
int file_open(int flags);
struct bo *bo_get(struct file *f, uint64_t handle);
uint32_t bo_add(struct file *f, struct bo bo);
int store_tiling(int fd, uint32_t mode);
uint32_t load_tiling(int fd);
int bo_create(struct file *f, __u64 *size, uint32_t *handle);
int bo_import(struct file *f, struct drm_prime_handle *p);
uint8_t *bo_cpu(struct bo *bo);
void bo_free(struct bo *bo);
void file_release_if_unused(struct file *f);

/* engine.c */
uint64_t ticks(void);
int execbuffer(struct file *f, struct drm_i915_gem_execbuffer2 *eb);

/* ioctl.c */
int drm_ioctl(struct file *f, unsigned long request, void *arg);

/* trace.c */
void trace(const char *event, struct bo *const *bos, uint32_t count);

#pragma GCC visibility pop
