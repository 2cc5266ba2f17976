"""The part of oneVPL's ABI that we call. A test checks every size, offset and value against its headers.

Fields that start with an underscore are padding: they cover unused fields, which stay zero.
"""

from enum import IntEnum
from typing import Any

import cffi


def _fourcc(text: str) -> int:
    return int.from_bytes(text.encode(), "little")


class Status(IntEnum):
    """mfxStatus. Warnings are positive, so a status that is not negative does not mean that there is a frame."""

    ERR_NONE = 0
    ERR_UNKNOWN = -1
    ERR_NULL_PTR = -2
    ERR_UNSUPPORTED = -3
    ERR_MEMORY_ALLOC = -4
    ERR_NOT_ENOUGH_BUFFER = -5
    ERR_INVALID_HANDLE = -6
    ERR_LOCK_MEMORY = -7
    ERR_NOT_INITIALIZED = -8
    ERR_NOT_FOUND = -9
    ERR_MORE_DATA = -10
    ERR_MORE_SURFACE = -11
    ERR_ABORTED = -12
    ERR_DEVICE_LOST = -13
    ERR_INCOMPATIBLE_VIDEO_PARAM = -14
    ERR_INVALID_VIDEO_PARAM = -15
    ERR_UNDEFINED_BEHAVIOR = -16
    ERR_DEVICE_FAILED = -17
    ERR_GPU_HANG = -21
    ERR_REALLOC_SURFACE = -22
    WRN_IN_EXECUTION = 1
    WRN_DEVICE_BUSY = 2
    WRN_VIDEO_PARAM_CHANGED = 3
    WRN_PARTIAL_ACCELERATION = 4
    WRN_INCOMPATIBLE_VIDEO_PARAM = 5
    WRN_FILTER_SKIPPED = 10
    WRN_ALLOC_TIMEOUT_EXPIRED = 13


class MFX(IntEnum):
    VARIANT_TYPE_U32 = 5
    IMPL_TYPE_HARDWARE = 2
    HANDLE_VA_DISPLAY = 4
    CODEC_AVC = _fourcc("AVC ")
    CODEC_HEVC = _fourcc("HEVC")
    CODEC_AV1 = _fourcc("AV1 ")
    CODEC_VP9 = _fourcc("VP9 ")
    CODEC_JPEG = _fourcc("JPEG")
    FOURCC_NV12 = _fourcc("NV12")
    CHROMAFORMAT_YUV420 = 1
    PICSTRUCT_PROGRESSIVE = 1
    IOPATTERN_IN_VIDEO_MEMORY = 0x01
    IOPATTERN_OUT_VIDEO_MEMORY = 0x10
    BITSTREAM_COMPLETE_FRAME = 1
    TIMESTAMP_UNKNOWN = -1
    ALLOCATION_LIMITED = 2
    VPP_POOL_OUT = 1
    TRANSFERMATRIX_BT709 = 1
    TRANSFERMATRIX_BT601 = 2
    NOMINALRANGE_0_255 = 1
    NOMINALRANGE_16_235 = 2
    CORRUPTION_REFERENCE_FRAME = 0x10
    SCALING_MODE_LOWPOWER = 1
    EXTBUFF_ALLOCATION_HINTS = _fourcc("ALCH")
    EXTBUFF_VPP_ROTATION = _fourcc("ROT ")
    EXTBUFF_VPP_SCALING = _fourcc("VSCL")
    EXTBUFF_VPP_VIDEO_SIGNAL_INFO = _fourcc("VVSI")


ffi: Any = cffi.FFI()
ffi.cdef("""
/* Data is really a union, which libffi cannot pass by value. */
typedef struct { uint16_t Version; int Type; uint64_t Data; } mfxVariant;
typedef struct { uint32_t BufferId, BufferSz; } mfxExtBuffer;
typedef struct {
    mfxExtBuffer Header;
    uint32_t AllocationPolicy, NumberToPreAllocate, DeltaToAllocateOnTheFly, VPPPoolType, Wait, _rest[4];
} mfxExtAllocationHints;
typedef struct { mfxExtBuffer Header; uint16_t Angle, _rest[11]; } mfxExtVPPRotation;
typedef struct { mfxExtBuffer Header; uint16_t ScalingMode, _rest[11]; } mfxExtVPPScaling;
typedef struct {
    mfxExtBuffer Header;
    uint16_t _reserved[4];
    struct { uint16_t TransferMatrix, NominalRange, _rest[6]; } In, Out;
} mfxExtVPPVideoSignalInfo;

typedef struct {
    uint16_t _reserved[9], BitDepthLuma, BitDepthChroma, Shift, _frame_id[4];
    uint32_t FourCC;
    uint16_t Width, Height, CropX, CropY, CropW, CropH;
    uint32_t FrameRateExtN, FrameRateExtD;
    uint16_t _aspect[3], PicStruct, ChromaFormat, _rest;
} mfxFrameInfo;
typedef struct {
    uint32_t _reserved[8];
    mfxFrameInfo FrameInfo;
    uint32_t CodecId;
    uint16_t _profile[3], DecodedOrder, _rest[12];
} mfxInfoMFX;
typedef struct { uint32_t _reserved[8]; mfxFrameInfo In, Out; } mfxInfoVPP;
typedef struct {
    uint16_t _reserved[7], AsyncDepth;
    union { mfxInfoMFX mfx; mfxInfoVPP vpp; };
    uint16_t _protected, IOPattern;
    mfxExtBuffer **ExtParam;
    uint16_t NumExtParam;
} mfxVideoParam;
typedef struct {
    uint64_t _reserved[4];
    int64_t TimeStamp;
    uint8_t *Data;
    uint32_t DataOffset, DataLength, MaxLength;
    uint16_t _picture[2], DataFlag;
} mfxBitstream;

typedef struct { uint64_t _head[4]; int64_t TimeStamp; uint64_t _planes[6]; uint16_t Corrupted; } mfxFrameData;
typedef struct {
    struct mfxFrameSurfaceInterface *FrameInterface;
    uint16_t _version[4];
    mfxFrameInfo Info;
    mfxFrameData Data;
} mfxFrameSurface1;
typedef struct mfxFrameSurfaceInterface {
    void *_head[2];
    int (*AddRef)(mfxFrameSurface1 *);
    int (*Release)(mfxFrameSurface1 *);
    void *_mapping[3];
    int (*GetNativeHandle)(mfxFrameSurface1 *, unsigned **id, int *kind);
    void *_device;
    int (*Synchronize)(mfxFrameSurface1 *, uint32_t milliseconds);
    void *_rest[4];
} mfxFrameSurfaceInterface;

void *MFXLoad(void);
void MFXUnload(void *loader);
void *MFXCreateConfig(void *loader);
int MFXSetConfigFilterProperty(void *config, const char *name, mfxVariant value);
int MFXCreateSession(void *loader, uint32_t index, void **session);
int MFXClose(void *session);
int MFXVideoCORE_SetHandle(void *session, int kind, uintptr_t handle);
int MFXVideoDECODE_DecodeHeader(void *session, mfxBitstream *, mfxVideoParam *);
int MFXVideoDECODE_Init(void *session, mfxVideoParam *);
int MFXVideoDECODE_DecodeFrameAsync(void *session, mfxBitstream *, mfxFrameSurface1 *work,
                                    mfxFrameSurface1 **out, void **sync);
int MFXVideoDECODE_Close(void *session);
int MFXVideoVPP_Init(void *session, mfxVideoParam *);
int MFXVideoVPP_ProcessFrameAsync(void *session, mfxFrameSurface1 *in, mfxFrameSurface1 **out);
int MFXVideoVPP_Close(void *session);
""")
