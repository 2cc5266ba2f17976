/* A small fake /dev/dri and sysfs tree, reached by rewriting paths. */
#include "mock.h"

static const struct { const char *path, *text, *link; } TREE[] = {
    {NODE, .text = ""},
    {"/dev/dri/by-path/pci-" PCI_SLOT "-render", .link = "../renderD128"},
    {PCI_DIR "/vendor", .text = "0x8086\n"},
    {PCI_DIR "/device", .text = "0x9a49\n"},
    {PCI_DIR "/revision", .text = "0x01\n"},
    {PCI_DIR "/subsystem_vendor", .text = "0x8086\n"},
    {PCI_DIR "/subsystem_device", .text = "0x0000\n"},
    {PCI_DIR "/uevent", .text = "DRIVER=i915\nPCI_ID=8086:9A49\nPCI_SLOT_NAME=" PCI_SLOT "\n"},
    {PCI_DIR "/subsystem", .link = "../../../bus/pci"},
    {PCI_DIR "/drm/card0/gt_max_freq_mhz", .text = "1300\n"},
    {PCI_DIR "/drm/renderD128/uevent", .text = "MAJOR=226\nMINOR=128\nDEVNAME=dri/renderD128\n"},
    {PCI_DIR "/drm/renderD128/device", .link = "../../../" PCI_SLOT},
    {"/sys/bus/pci/devices/" PCI_SLOT, .link = "../../../devices/pci0000:00/" PCI_SLOT},
    {"/sys/class/drm/renderD128", .link = "../../devices/pci0000:00/" PCI_SLOT "/drm/renderD128"},
    {"/sys/dev/char/226:128", .link = "../../devices/pci0000:00/" PCI_SLOT "/drm/renderD128"},
};
static const char *const REDIRECTED[] = {
    "/dev/dri", "/sys/class/drm", "/sys/dev/char/226:", "/sys/bus/pci/devices/" PCI_SLOT, PCI_DIR,
};
static char root[PATH_MAX / 2];
struct stat node_stat; /* identity of the file that stands for NODE */

/* Safe for several processes to run at once: each writes the same bytes. */
static void build_tree(void)
{
    const char *dir = getenv("MOCK_I915_ROOT");
    if (!dir || dir[0] != '/' || strlen(dir) >= sizeof root) {
        fputs("mock-i915: set MOCK_I915_ROOT to an absolute scratch directory\n", stderr);
        abort();
    }
    strcpy(root, dir);
    for (size_t i = 0; i < COUNT(TREE); i++) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s%s", root, TREE[i].path);
        for (char *s = path + 1; (s = strchr(s, '/')); *s++ = '/') {
            *s = '\0';
            mkdir(path, 0755);
        }
        if (TREE[i].link) {
            if (symlink(TREE[i].link, path) && errno != EEXIST) perror(path);
            continue;
        }
        int fd = REAL(open)(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
        if (fd < 0 || write(fd, TREE[i].text, strlen(TREE[i].text)) < 0) perror(path);
        if (i == 0) REAL(fstat)(fd, &node_stat);
        REAL(close)(fd);
    }
}

const char *redirect(const char *path, char *buf)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    for (size_t i = 0; path && i < COUNT(REDIRECTED); i++) {
        if (strncmp(path, REDIRECTED[i], strlen(REDIRECTED[i]))) continue;
        pthread_once(&once, build_tree);
        snprintf(buf, PATH_MAX, "%s%s", root, path);
        return buf;
    }
    return path;
}

bool same_file(const struct stat *a, const struct stat *b)
{
    return a->st_ino && a->st_ino == b->st_ino && a->st_dev == b->st_dev;
}
