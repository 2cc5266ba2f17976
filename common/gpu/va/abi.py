"""The part of libva's ABI that we call. A test checks every size, offset and value against its headers."""

from enum import IntEnum
from typing import Any

import cffi


class VA(IntEnum):
    VA_RT_FORMAT_YUV420 = 1
    VA_FOURCC_NV12 = int.from_bytes(b"NV12", "little")
    VA_SURFACE_ATTRIB_SETTABLE = 2
    VA_SURFACE_ATTRIB_MEM_TYPE_DRM_PRIME_2 = 0x40000000
    VA_EXPORT_SURFACE_READ_ONLY = 1
    VA_EXPORT_SURFACE_COMPOSED_LAYERS = 8
    VASurfaceAttribMemoryType = 6
    VASurfaceAttribExternalBufferDescriptor = 7
    VAGenericValueTypeInteger = 1
    VAGenericValueTypePointer = 3


ffi: Any = cffi.FFI()
ffi.cdef("""
typedef struct { int type; union { int32_t i; void *p; } value; } VAGenericValue;
typedef struct { int type; uint32_t flags; VAGenericValue value; } VASurfaceAttrib;
typedef struct { uint32_t fourcc, _rest[11]; } VAImageFormat;
typedef struct {
    uint32_t image_id;
    VAImageFormat format;
    uint32_t buf;
    uint16_t width, height;
    uint32_t data_size, num_planes, pitches[3], offsets[3], _rest[7];
} VAImage;
typedef struct {
    uint32_t fourcc, width, height, num_objects;
    struct { int fd; uint32_t size; uint64_t drm_format_modifier; } objects[4];
    uint32_t num_layers;
    struct { uint32_t drm_format, num_planes, object_index[4], offset[4], pitch[4]; } layers[4];
} VADRMPRIMESurfaceDescriptor;

void *vaGetDisplayDRM(int fd);
int vaInitialize(void *display, int *major, int *minor);
int vaTerminate(void *display);
const char *vaErrorStr(int status);
const char *vaQueryVendorString(void *display);
int vaCreateSurfaces(void *display, unsigned format, unsigned width, unsigned height,
                     unsigned *surfaces, unsigned count, VASurfaceAttrib *attribs, unsigned attrib_count);
int vaDestroySurfaces(void *display, unsigned *surfaces, int count);
int vaSyncSurface(void *display, unsigned surface);
int vaExportSurfaceHandle(void *display, unsigned surface, uint32_t type, uint32_t flags, void *descriptor);
int vaCreateImage(void *display, VAImageFormat *format, int width, int height, VAImage *image);
int vaDestroyImage(void *display, unsigned image);
int vaGetImage(void *display, unsigned surface, int x, int y, unsigned width, unsigned height, unsigned image);
int vaPutImage(void *display, unsigned surface, unsigned image,
               int x, int y, unsigned width, unsigned height,
               int to_x, int to_y, unsigned to_width, unsigned to_height);
int vaMapBuffer(void *display, unsigned buffer, void **memory);
int vaUnmapBuffer(void *display, unsigned buffer);
""")
