/* DRM files and GEM objects. Each object is a memfd and a "DMA-BUF" is a dup of it, so sharing is real. */
#include "mock.h"

static struct file files[MAX_FILES];
pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

struct file *file_by_stat(const struct stat *st)
{
    if (st->st_size || st->st_nlink) return NULL; /* quick exit for ordinary files */
    for (struct file *f = files; f < files + MAX_FILES; f++)
        if (same_file(&f->id, st)) return f;
    return NULL;
}

struct file *file_by_fd(int fd)
{
    struct stat st;
    int saved = errno, failed = fd < 0 || REAL(fstat)(fd, &st);
    errno = saved;
    return failed ? NULL : file_by_stat(&st);
}

int file_open(int flags)
{
    struct rlimit lim; /* every GEM object costs one fd */
    getrlimit(RLIMIT_NOFILE, &lim);
    lim.rlim_cur = lim.rlim_max;
    setrlimit(RLIMIT_NOFILE, &lim);

    int fd = -1;
    pthread_mutex_lock(&lock);
    errno = ENFILE;
    for (struct file *f = files; f < files + MAX_FILES; f++) {
        if (f->id.st_ino) continue;
        fd = memfd_create("mock-i915-node", flags & O_CLOEXEC ? MFD_CLOEXEC : 0);
        if (fd >= 0) REAL(fstat)(fd, &f->id);
        f->next_addr = 1 << 20;
        f->opener = getpid();
        break;
    }
    pthread_mutex_unlock(&lock);
    return fd;
}

struct bo *bo_get(struct file *f, uint64_t handle)
{
    return handle < f->nbos && f->bos[handle].live ? &f->bos[handle] : NULL;
}

/* Returns the lowest free handle, like the kernel. */
uint32_t bo_add(struct file *f, struct bo bo)
{
    uint32_t h = 1;
    while (bo_get(f, h)) h++;
    if (h >= f->nbos) {
        f->bos = realloc(f->bos, (f->nbos + 256) * sizeof bo);
        if (!f->bos) abort();
        memset(f->bos + f->nbos, 0, 256 * sizeof bo);
        f->nbos += 256;
    }
    bo.live = true;
    f->bos[h] = bo;
    return h;
}

/* Gives a memfd a handle.  The caller keeps its own fd. */
static int bo_adopt(struct file *f, int fd, uint32_t *handle)
{
    struct stat st;
    if (REAL(fstat)(fd, &st)) return -errno;
    for (uint32_t h = 1; h < f->nbos; h++)
        if (f->bos[h].live && f->bos[h].ino == st.st_ino) return *handle = h, 0;
    int own = fcntl(fd, F_DUPFD_CLOEXEC, PRIVATE_FD_BASE);
    if (own < 0) return -ENOMEM;
    *handle = bo_add(f, (struct bo){.fd = own, .ino = st.st_ino, .size = st.st_size});
    return 0;
}

/* Tiling belongs to the object, across processes: keep it in the memfd's "other" mode bits. */
int store_tiling(int fd, uint32_t mode) { return fchmod(fd, 0600 | mode) ? -errno : 0; }
uint32_t load_tiling(int fd)
{
    struct stat st;
    return REAL(fstat)(fd, &st) ? I915_TILING_NONE : st.st_mode & 7;
}

int bo_create(struct file *f, __u64 *size, uint32_t *handle)
{
    if (!*size) return -EINVAL;
    *size = (*size + PAGE - 1) & ~(PAGE - 1);
    int fd = memfd_create(GEM_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0) return -ENOMEM;
    int err = ftruncate(fd, *size) ? -ENOMEM : store_tiling(fd, I915_TILING_NONE);
    fcntl(fd, F_ADD_SEALS, F_SEAL_GROW | F_SEAL_SHRINK);
    if (!err) err = bo_adopt(f, fd, handle);
    REAL(close)(fd);
    return err;
}

/* Like the kernel, refuses an fd that is not a DMA-BUF (here: not one of our memfds). */
int bo_import(struct file *f, struct drm_prime_handle *p)
{
    char proc[40], name[64] = "";
    snprintf(proc, sizeof proc, "/proc/self/fd/%d", p->fd);
    if (REAL(readlink)(proc, name, sizeof name - 1) < 0) return -EBADF;
    return strstr(name, "memfd:" GEM_NAME) ? bo_adopt(f, p->fd, &p->handle) : -EINVAL;
}

uint8_t *bo_cpu(struct bo *bo)
{
    if (!bo->cpu) bo->cpu = REAL(mmap)(NULL, bo->size, PROT_READ | PROT_WRITE, MAP_SHARED, bo->fd, 0);
    if (bo->cpu == MAP_FAILED) abort();
    return bo->cpu;
}

void bo_free(struct bo *bo)
{
    if (bo->fd >= 0) {
        if (bo->cpu) munmap(bo->cpu, bo->size);
        REAL(close)(bo->fd);
    }
    *bo = (struct bo){0};
}

/* Drops a DRM file's objects once no fd in this process refers to it. */
void file_release_if_unused(struct file *f)
{
    DIR *dir = REAL(opendir)("/proc/self/fd");
    bool used = !dir;
    for (struct dirent *e; !used && (e = readdir(dir));)
        used = e->d_name[0] != '.' && file_by_fd(atoi(e->d_name)) == f;
    if (dir) closedir(dir);
    if (used) return;
    for (uint32_t h = 1; h < f->nbos; h++)
        if (f->bos[h].live) bo_free(&f->bos[h]);
    free(f->bos);
    *f = (struct file){0};
}
