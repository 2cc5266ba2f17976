"""The part of CUDA's and NVDEC's ABI that we call. A test checks every size, offset and value against their headers.

Fields that start with an underscore are padding: they cover unused fields, which stay zero.
"""

from enum import IntEnum
from typing import Any

import cffi


class NV(IntEnum):
    CUDA_SUCCESS = 0
    CU_CTX_SCHED_BLOCKING_SYNC = 4
    CU_STREAM_NON_BLOCKING = 1
    CU_MEMORYTYPE_HOST = 1
    CU_MEMORYTYPE_DEVICE = 2
    CUVID_PKT_ENDOFSTREAM = 1
    CUVID_PKT_TIMESTAMP = 2
    CUVID_PKT_ENDOFPICTURE = 8
    cudaVideoCodec_MPEG2 = 1
    cudaVideoCodec_MPEG4 = 2
    cudaVideoCodec_H264 = 4
    cudaVideoCodec_HEVC = 8
    cudaVideoCodec_VP9 = 10
    cudaVideoCodec_AV1 = 11
    cudaVideoChromaFormat_422 = 2
    cudaVideoChromaFormat_444 = 3
    cudaVideoCreate_PreferCUVID = 4
    cuvidDecodeStatus_InProgress = 1
    cuvidDecodeStatus_Error = 8
    cuvidDecodeStatus_Error_Concealed = 9


SURFACE_FORMATS = "nv12", "p016le", "yuv444p", "yuv444p16le", "nv16", "p216le"
"""FFmpeg's names for the values of cudaVideoSurfaceFormat."""

ffi: Any = cffi.FFI()
ffi.cdef("""
typedef struct {
    size_t _src_offset[2];
    int srcMemoryType;
    void *_src_host;
    uint64_t srcDevice;
    void *_src_array;
    size_t srcPitch, _dst_offset[2];
    int dstMemoryType;
    void *dstHost, *_dst_device[2];
    size_t dstPitch, WidthInBytes, Height;
} CUDA_MEMCPY2D;

int cuInit(unsigned flags);
int cuGetErrorName(int error, const char **name);
int cuCtxCreate_v2(void **context, unsigned flags, int device);
int cuCtxDestroy_v2(void *context);
int cuStreamCreate(void **stream, unsigned flags);
int cuStreamSynchronize(void *stream);
int cuStreamDestroy_v2(void *stream);
int cuMemAllocHost_v2(void **memory, size_t bytes);
int cuMemFreeHost(void *memory);
int cuMemcpy2DAsync_v2(const CUDA_MEMCPY2D *, void *stream);

typedef struct {
    int codec;
    unsigned _frame_rate[2];
    uint8_t progressive_sequence, bit_depth_luma_minus8, _chroma_depth, min_num_decode_surfaces;
    unsigned coded_width, coded_height;
    struct { int left, top, right, bottom; } display_area;
    int chroma_format;
    unsigned _rest[5];
} CUVIDEOFORMAT;
typedef struct { unsigned long flags, payload_size; const uint8_t *payload; int64_t timestamp; } CUVIDSOURCEDATAPACKET;
typedef struct { int _size[2], CurrPicIdx; uint64_t _rest[533]; } CUVIDPICPARAMS;
typedef struct {
    int picture_index, progressive_frame, top_field_first, _repeat;
    int64_t timestamp;
} CUVIDPARSERDISPINFO;
typedef struct {
    int CodecType;
    unsigned ulMaxNumDecodeSurfaces, _clock_rate, ulErrorThreshold, ulMaxDisplayDelay, _reserved[5];
    void *_user_data;
    int (*pfnSequenceCallback)(void *, CUVIDEOFORMAT *);
    int (*pfnDecodePicture)(void *, CUVIDPICPARAMS *);
    int (*pfnDisplayPicture)(void *, CUVIDPARSERDISPINFO *);
    void *_rest[8];
} CUVIDPARSERPARAMS;
typedef struct {
    unsigned long ulWidth, ulHeight, ulNumDecodeSurfaces;
    int CodecType, ChromaFormat;
    unsigned long ulCreationFlags, bitDepthMinus8, _limits[4];
    struct { short left, top, right, bottom; } display_area;
    int OutputFormat, _deinterlace;
    unsigned long ulTargetWidth, ulTargetHeight, ulNumOutputSurfaces, _rest[7];
} CUVIDDECODECREATEINFO;
typedef struct {
    int progressive_frame, _second_field, top_field_first;
    uint64_t _raw[5];
    void *output_stream;
    uint64_t _rest[25];
} CUVIDPROCPARAMS;
typedef struct { int decodeStatus; uint64_t _rest[23]; } CUVIDGETDECODESTATUS;

int cuvidCreateVideoParser(void **parser, CUVIDPARSERPARAMS *);
int cuvidParseVideoData(void *parser, CUVIDSOURCEDATAPACKET *);
int cuvidDestroyVideoParser(void *parser);
int cuvidCreateDecoder(void **decoder, CUVIDDECODECREATEINFO *);
int cuvidDecodePicture(void *decoder, CUVIDPICPARAMS *);
int cuvidMapVideoFrame64(void *decoder, int index, uint64_t *address, unsigned *pitch, CUVIDPROCPARAMS *);
int cuvidUnmapVideoFrame64(void *decoder, uint64_t address);
int cuvidGetDecodeStatus(void *decoder, int index, CUVIDGETDECODESTATUS *);
int cuvidDestroyDecoder(void *decoder);
""")
