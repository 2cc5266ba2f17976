/* Appends "PID EVENT INODE..." to the file MOCK_I915_TRACE. An inode names a buffer in every process. */
#include "mock.h"

void trace(const char *event, struct bo *const *bos, uint32_t count)
{
    const char *path = getenv("MOCK_I915_TRACE");
    if (!path) return;
    char *line = malloc(64 + strlen(event) + 24 * (size_t)count), *end = line;
    if (!line) abort();
    end += sprintf(end, "%d %s", getpid(), event);
    for (uint32_t i = 0; i < count; i++)
        if (bos[i]->ino) end += sprintf(end, " %lu", (unsigned long)bos[i]->ino);
    *end++ = '\n';
    int fd = REAL(open)(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
    if (fd < 0 || write(fd, line, end - line) < 0) perror(path); /* one write, so lines never mix */
    REAL(close)(fd);
    free(line);
}
