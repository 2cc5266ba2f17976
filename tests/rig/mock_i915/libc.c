/* The libc functions that LD_PRELOAD replaces. */
#include "mock.h"

/* x86-64 glibc >= 2.33 only: there each *64 function is the same as its plain twin. */

#define ALIAS(name, target) __asm__(".globl " #name "\n.set " #name ", " #target)

int ioctl(int fd, unsigned long request, ...)
{
    va_list ap;
    va_start(ap, request);
    void *arg = va_arg(ap, void *);
    va_end(ap);
    struct file *f = _IOC_TYPE(request) == DRM_IOCTL_BASE ? file_by_fd(fd) : NULL;
    if (!f) return REAL(ioctl)(fd, request, arg);
    pthread_mutex_lock(&lock);
    int err = drm_ioctl(f, request, arg);
    pthread_mutex_unlock(&lock);
    LOG(err ? 1 : 2, "ioctl %#04lx -> %s", _IOC_NR(request), strerror(-err));
    return err ? (errno = -err, -1) : 0;
}

void *mmap(void *addr, size_t len, int prot, int flags, int fd, off_t offset)
{
    struct file *f = file_by_fd(fd);
    if (!f) return REAL(mmap)(addr, len, prot, flags, fd, offset);
    pthread_mutex_lock(&lock);
    struct bo *bo = bo_get(f, offset >> 32);
    void *p = bo && len <= bo->size ? REAL(mmap)(addr, len, prot, flags, bo->fd, 0)
                                    : (errno = EINVAL, MAP_FAILED);
    pthread_mutex_unlock(&lock);
    return p;
}
ALIAS(mmap64, mmap);

int open(const char *path, int flags, ...)
{
    va_list ap;
    va_start(ap, flags);
    mode_t mode = va_arg(ap, mode_t); /* libc ignores it unless it is needed */
    va_end(ap);
    struct stat st;
    const char *fake = FAKE(path);
    if (fake != path && !REAL(stat)(fake, &st) && same_file(&st, &node_stat)) return file_open(flags);
    return REAL(open)(fake, flags, mode);
}
ALIAS(open64, open);
ALIAS(__open_2, open);
ALIAS(__open64_2, open);

int close(int fd)
{
    struct file *f = file_by_fd(fd);
    if (!f || f->opener != getpid()) return REAL(close)(fd); /* a child of vfork shares our tables */
    pthread_mutex_lock(&lock);
    int result = REAL(close)(fd);
    file_release_if_unused(f);
    pthread_mutex_unlock(&lock);
    return result;
}

/* Makes the node, and fds opened from it, look like character device 226:128. */
static int disguise(int result, struct stat *st)
{
    if (!result && (same_file(st, &node_stat) || file_by_stat(st))) {
        st->st_mode = S_IFCHR | 0666;
        st->st_rdev = makedev(226, 128);
    }
    return result;
}
int stat(const char *path, struct stat *st) { return disguise(REAL(stat)(FAKE(path), st), st); }
int lstat(const char *path, struct stat *st) { return disguise(REAL(lstat)(FAKE(path), st), st); }
int fstat(int fd, struct stat *st) { return disguise(REAL(fstat)(fd, st), st); }
ALIAS(stat64, stat);
ALIAS(lstat64, lstat);
ALIAS(fstat64, fstat);

/* Binaries built against an older glibc (conda-forge, manylinux) call these instead. */
int __xstat(int version, const char *path, struct stat *st) { (void)version; return stat(path, st); }
int __fxstat(int version, int fd, struct stat *st) { (void)version; return fstat(fd, st); }
ALIAS(__xstat64, __xstat);
ALIAS(__fxstat64, __fxstat);

FILE *fopen(const char *path, const char *mode) { return REAL(fopen)(FAKE(path), mode); }
ALIAS(fopen64, fopen);
DIR *opendir(const char *path) { return REAL(opendir)(FAKE(path)); }
int access(const char *path, int mode) { return REAL(access)(FAKE(path), mode); }
ssize_t readlink(const char *path, char *buf, size_t len) { return REAL(readlink)(FAKE(path), buf, len); }
char *realpath(const char *path, char *out)
{
    /* Asked for by version: the older symbol does not accept out == NULL. */
    char *(*real)(const char *, char *) = dlvsym(RTLD_NEXT, "realpath", "GLIBC_2.3");
    return real(FAKE(path), out);
}
ALIAS(__realpath_chk, realpath);
