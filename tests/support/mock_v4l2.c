/* An LD_PRELOAD stand-in for a webcam's kernel driver. It makes /dev/zero a 320x240 grey camera that shows a square.
   Asked for MJPEG at 1280x720, it sends the file in MOCK_JPEG. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <linux/videodev2.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <unistd.h>

enum { WIDTH = 320, HEIGHT = 240, BYTES = WIDTH * HEIGHT, BUFFERS = 4, STEP = 1 << 20 };
static int camera = -1;
static unsigned frames, bytes = BYTES;
static char jpeg[STEP];

void *mmap64(void *address, size_t length, int protection, int flags, int fd, off64_t offset)
{
    void *(*real)(void *, size_t, int, int, int, off64_t) = dlsym(RTLD_NEXT, "mmap64");
    if (fd < 0 || fd != camera) return real(address, length, protection, flags, fd, offset);
    char *pixels = real(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (*jpeg) return memcpy(pixels, jpeg, bytes);
    for (int y = 10; y < 50; y++) memset(pixels + y * WIDTH + 10 + 10 * (offset / STEP), 230, 40);
    return pixels;
}

int ioctl(int fd, unsigned long request, ...)
{
    va_list list;
    va_start(list, request);
    void *argument = va_arg(list, void *);
    va_end(list);
    if (_IOC_TYPE(request) != 'V') return ((int (*)(int, unsigned long, void *))dlsym(RTLD_NEXT, "ioctl"))(fd, request, argument);
    struct v4l2_buffer *buffer = argument;
    struct v4l2_pix_format *format = &((struct v4l2_format *)argument)->fmt.pix;
    switch ((unsigned)request) {
    case VIDIOC_QUERYCAP:
        camera = fd;
        *(struct v4l2_capability *)argument = (struct v4l2_capability){.capabilities = V4L2_CAP_VIDEO_CAPTURE | V4L2_CAP_STREAMING};
        return 0;
    case VIDIOC_G_INPUT: return *(int *)argument = 0;
    case VIDIOC_S_FMT:
        if (format->pixelformat == V4L2_PIX_FMT_MJPEG && format->width == 1280 && format->height == 720) {
            FILE *file = fopen(getenv("MOCK_JPEG"), "rb");
            bytes = fread(jpeg, 1, sizeof jpeg, file);
            return fclose(file);
        } /* else it falls through */
    case VIDIOC_G_FMT:
        *format = (struct v4l2_pix_format){WIDTH, HEIGHT, V4L2_PIX_FMT_GREY, V4L2_FIELD_NONE};
        return 0;
    case VIDIOC_G_PARM:
        ((struct v4l2_streamparm *)argument)->parm.capture.timeperframe = (struct v4l2_fract){1, 25};
        return 0;
    case VIDIOC_REQBUFS: return ((struct v4l2_requestbuffers *)argument)->count = BUFFERS, 0;
    case VIDIOC_QUERYBUF: return buffer->length = bytes, buffer->m.offset = buffer->index * STEP, 0;
    case VIDIOC_DQBUF:
        usleep(40000);
        buffer->index = frames++ % BUFFERS, buffer->bytesused = bytes;
        return gettimeofday(&buffer->timestamp, NULL);
    case VIDIOC_ENUMINPUT: case VIDIOC_S_INPUT: case VIDIOC_QBUF: case VIDIOC_STREAMON: case VIDIOC_STREAMOFF: return 0;
    }
    return errno = ENOTTY, -1;
}
