"""Stands in for NVIDIA's two driver libraries, for H.264. FFmpeg's software codec does what the calls ask.

Like the card, it reuses its surfaces, takes a while to decode, and copies only when its stream is waited for.
It shows that we keep the protocol and free what we take. It says nothing of what a card makes of a stream.
"""

import itertools
from fractions import Fraction
from types import SimpleNamespace

import av
import numpy as np
import pytest

from decoder_node.backends.nvdec.abi import NV, SURFACE_FORMATS, ffi

_PITCH, _OUTPUT_BYTES = 1024, 1 << 32
_CHROMA_FORMATS = {"420": 1, "422": 2, "444": 3}
_SUCCESS = 2


@pytest.fixture
def nvidia(monkeypatch):
    monkeypatch.setattr(ffi, "dlopen", lambda name: driver)
    yield (driver := Driver())
    assert not driver.owned


class Driver:
    """`downloads` has the pts of the frames that each wait has brought. `most_surfaces` limits the parser's."""

    def __init__(self):
        self.owned, self.sizes, self.downloads, self.rows_too_low, self.most_surfaces = {}, [], [], 0, 32
        self._handles, self._frame, self._mapped, self._copies = itertools.count(1), None, [], []

    def __getattr__(self, name):
        if "Destroy" not in name:
            raise AttributeError(name)
        return lambda handle: self.owned.pop(_number(handle)) and 0

    def cuInit(self, flags):
        return 0

    def cuGetErrorName(self, error, name):
        return 1

    def cuCtxCreate_v2(self, handle, flags, device):
        return self._own(handle, "context")

    def cuStreamCreate(self, handle, flags):
        return self._own(handle, "stream")

    def cuMemAllocHost_v2(self, handle, size):
        handle[0] = memory = ffi.new("char[]", size)
        self.owned[_number(memory)] = memory
        return 0

    def cuMemFreeHost(self, memory):
        del self.owned[_number(memory)]
        return 0

    def cuvidCreateVideoParser(self, handle, parameters):
        codec = av.CodecContext.create("h264", "r")
        codec.thread_count = 1
        return self._own(handle, SimpleNamespace(calls=parameters, codec=codec, size=None, indices=None))

    def cuvidCreateDecoder(self, handle, wanted):
        self.sizes.append((wanted.ulTargetWidth, wanted.ulTargetHeight))
        return self._own(handle, SimpleNamespace(wanted=wanted, surfaces={}, busy=set(), outputs=set()))

    def cuvidParseVideoData(self, handle, given):
        parser, packet = self.owned[_number(handle)], None
        if not given.flags & NV.CUVID_PKT_ENDOFSTREAM:
            packet = av.Packet(ffi.buffer(given.payload, given.payload_size)[:])
            packet.pts = given.timestamp
        for frame in parser.codec.decode(packet):
            self._frame, calls = frame, parser.calls
            if parser.size != (size := (frame.width, frame.height)):
                parser.size = size
                if not (surfaces := calls.pfnSequenceCallback(ffi.NULL, _format(frame))):
                    break
                parser.indices = itertools.cycle(range(min(surfaces, self.most_surfaces)))
            index = next(parser.indices)
            if calls.pfnDecodePicture(ffi.NULL, ffi.new("CUVIDPICPARAMS *", {"CurrPicIdx": index})):
                shown = {"picture_index": index, "timestamp": frame.pts}
                calls.pfnDisplayPicture(ffi.NULL, ffi.new("CUVIDPARSERDISPINFO *", shown))
        return 0

    def cuvidDecodePicture(self, handle, picture):
        decoder = self.owned[_number(handle)]
        decoder.surfaces[picture.CurrPicIdx] = self._frame
        decoder.busy.add(picture.CurrPicIdx)
        return 0

    def cuvidMapVideoFrame64(self, handle, index, address, pitch, parameters):
        decoder = self.owned[_number(handle)]
        wanted, frame = decoder.wanted, decoder.surfaces[index]
        assert len(decoder.outputs) < wanted.ulNumOutputSurfaces
        area, graph = wanted.display_area, av.filter.Graph()
        top, form = area.top + self.rows_too_low, SURFACE_FORMATS[wanted.OutputFormat]
        graph.link_nodes(
            graph.add_buffer(width=frame.width, height=frame.height, format=frame.format, time_base=Fraction(1)),
            graph.add("crop", f"{area.right - area.left}:{area.bottom - top}:{area.left}:{top}"),
            graph.add("buffersink"),
        ).configure()
        graph.vpush(frame)
        scaled = graph.vpull().reformat(wanted.ulTargetWidth, wanted.ulTargetHeight, form)
        planes = [np.frombuffer(plane, np.uint8).reshape(plane.height, -1) for plane in scaled.planes]
        address[0], pitch[0] = next(self._handles) * _OUTPUT_BYTES, _PITCH
        self.owned[address[0]] = np.vstack([np.pad(plane, [(0, 0), (0, _PITCH - plane.shape[1])]) for plane in planes])
        decoder.outputs.add(address[0])
        decoder.busy.discard(index)
        self._mapped.append(frame.pts)
        return 0

    def cuvidGetDecodeStatus(self, handle, index, status):
        decoder = self.owned[_number(handle)]
        done = NV.cuvidDecodeStatus_Error_Concealed if decoder.surfaces[index].is_corrupt else _SUCCESS
        status.decodeStatus = NV.cuvidDecodeStatus_InProgress if index in decoder.busy else done
        decoder.busy.discard(index)
        return 0

    def cuMemcpy2DAsync_v2(self, copy, stream):
        self._copies.append(copy)
        return 0

    def cuStreamSynchronize(self, stream):
        for copy in self._copies:
            offset = copy.srcDevice % _OUTPUT_BYTES
            rows = self.owned[copy.srcDevice - offset][offset // copy.srcPitch :][: copy.Height]
            target = np.frombuffer(ffi.buffer(copy.dstHost, copy.Height * copy.dstPitch), np.uint8)
            target.reshape(copy.Height, -1)[:, : copy.WidthInBytes] = rows[:, : copy.WidthInBytes]
        self.downloads.append(self._mapped)
        self._mapped, self._copies = [], []
        return 0

    def cuvidUnmapVideoFrame64(self, handle, address):
        self.owned[_number(handle)].outputs.remove(address)
        del self.owned[address]
        return 0

    def _own(self, handle, value):
        self.owned[number := next(self._handles)] = value
        handle[0] = ffi.cast("void *", number)
        return 0


def _number(handle):
    return int(ffi.cast("uintptr_t", handle))


def _format(frame):
    stream = ffi.new("CUVIDEOFORMAT *", {"display_area": (0, 0, frame.width, frame.height)})
    stream.chroma_format = next(value for name, value in _CHROMA_FORMATS.items() if name in frame.format.name)
    stream.bit_depth_luma_minus8 = frame.format.components[0].bits - 8
    return stream
