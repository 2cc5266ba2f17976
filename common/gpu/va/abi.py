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
    VAProfileNone = -1
    VAEntrypointVideoProc = 10
    VAProcPipelineParameterBufferType = 41
    VAProcColorStandardBT601 = 1
    VAProcColorStandardBT709 = 2
    VA_SOURCE_RANGE_REDUCED = 1
    VA_SOURCE_RANGE_FULL = 2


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
typedef struct { int16_t x, y; uint16_t width, height; } VARectangle;
typedef struct { uint8_t _siting, color_range, _rest[6]; } VAProcColorProperties;
typedef struct {
    unsigned surface;
    VARectangle *surface_region;
    int surface_color_standard;
    VARectangle *output_region;
    uint32_t output_background_color;
    int output_color_standard;
    uint32_t _filters_and_references[13], rotation_state, _blending_and_outputs[9];
    VAProcColorProperties input_color_properties, output_color_properties;
    uint32_t _rest[19];
} VAProcPipelineParameterBuffer;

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
int vaCreateConfig(void *display, int profile, int entrypoint, void *attribs, int attrib_count, unsigned *config);
int vaDestroyConfig(void *display, unsigned config);
int vaCreateContext(void *display, unsigned config, int width, int height, int flags,
                    unsigned *targets, int target_count, unsigned *context);
int vaDestroyContext(void *display, unsigned context);
int vaCreateBuffer(void *display, unsigned context, int type, unsigned size, unsigned count, void *data, unsigned *out);
int vaDestroyBuffer(void *display, unsigned buffer);
int vaBeginPicture(void *display, unsigned context, unsigned target);
int vaRenderPicture(void *display, unsigned context, unsigned *buffers, int count);
int vaEndPicture(void *display, unsigned context);
""")
