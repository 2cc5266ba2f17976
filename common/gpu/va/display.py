"""A VA display on a render node, and the surfaces in it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

from common.bus.layout import Layout, Pixels, Planes
from common.errors import FramebusError
from common.gpu.render_nodes import open_render_node
from common.gpu.va.abi import VA, ffi


class VaError(FramebusError):
    """libva, or the GPU behind it, is missing or refused a call."""


class Display:
    def __init__(self, render_node: str) -> None:
        self.render_node = render_node
        os.environ.setdefault("LIBVA_MESSAGING_LEVEL", "1")  # errors only, also from the displays that oneVPL opens
        self._fd = open_render_node(render_node)
        try:
            self._lib = ffi.dlopen("libva-drm.so.2")  # it links libva, so it finds those symbols too
        except OSError:
            os.close(self._fd)
            raise VaError("libva is not installed: install libva-drm2 and Intel's media driver") from None
        self._handle = self._lib.vaGetDisplayDRM(self._fd)
        try:
            self.call("vaInitialize", ffi.new("int *"), ffi.new("int *"))
        except VaError as error:
            self.close()
            raise VaError(f"no media driver runs {render_node}: is it a GPU, with its driver? {error}") from None

    @property
    def address(self) -> int:
        """The VADisplay, for other libraries."""
        return int(ffi.cast("uintptr_t", self._handle))

    @property
    def driver(self) -> str:
        return str(ffi.string(self._lib.vaQueryVendorString(self._handle)).decode())

    def call(self, function: str, *arguments: object) -> None:
        if status := getattr(self._lib, function)(self._handle, *arguments):
            raise VaError(f"{function}: {ffi.string(self._lib.vaErrorStr(status)).decode()}")

    def create_surface(self, width: int, height: int) -> "Surface":
        return self._create(width, height, [])

    def import_surface(self, fd: int, layout: Layout) -> "Surface":
        """Wrap a DMA-BUF. The surface keeps its own reference, so the caller may close the fd."""
        layer = (VA.VA_FOURCC_NV12, 2, [0, 0], layout.offsets, layout.pitches)
        descriptor = ffi.new(
            "VADRMPRIMESurfaceDescriptor *",
            (
                VA.VA_FOURCC_NV12,
                layout.width,
                layout.height,
                1,
                [(fd, layout.size, layout.modifier)],
                1,
                [layer],
            ),
        )
        kind = (VA.VAGenericValueTypeInteger, {"i": VA.VA_SURFACE_ATTRIB_MEM_TYPE_DRM_PRIME_2})
        buffer = (VA.VAGenericValueTypePointer, {"p": descriptor})
        attributes: list[object] = [  # Intel's driver needs them in this order
            (VA.VASurfaceAttribMemoryType, VA.VA_SURFACE_ATTRIB_SETTABLE, kind),
            (VA.VASurfaceAttribExternalBufferDescriptor, VA.VA_SURFACE_ATTRIB_SETTABLE, buffer),
        ]
        return self._create(layout.width, layout.height, attributes)

    def close(self) -> None:
        self._lib.vaTerminate(self._handle)
        os.close(self._fd)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _create(self, width: int, height: int, attributes: list[object]) -> "Surface":
        out = ffi.new("unsigned *")
        self.call(
            "vaCreateSurfaces",
            VA.VA_RT_FORMAT_YUV420,
            width,
            height,
            out,
            1,
            attributes or ffi.NULL,
            len(attributes),
        )
        return Surface(self, out[0], width, height)


@dataclass(frozen=True)
class Surface:
    """An NV12 picture on the GPU. Only its creator closes it."""

    display: Display
    id: int
    width: int
    height: int

    @contextmanager
    def exported(self) -> Iterator[tuple[int, Layout]]:
        """Exports a DMA-BUF, whose fd is open until the block ends. Exporting does not wait for the GPU."""
        descriptor = ffi.new("VADRMPRIMESurfaceDescriptor *")
        flags = VA.VA_EXPORT_SURFACE_READ_ONLY | VA.VA_EXPORT_SURFACE_COMPOSED_LAYERS
        self.display.call(
            "vaExportSurfaceHandle", self.id, VA.VA_SURFACE_ATTRIB_MEM_TYPE_DRM_PRIME_2, flags, descriptor
        )
        buffer, layer = descriptor.objects[0], descriptor.layers[0]
        try:
            if descriptor.num_objects != 1 or layer.num_planes != 2:
                raise VaError("the driver does not export NV12 as one buffer of two planes")
            offsets, pitches = tuple(layer.offset[0:2]), tuple(layer.pitch[0:2])
            size = descriptor.width, descriptor.height, buffer.size
            yield buffer.fd, Layout(*size, offsets, pitches, buffer.drm_format_modifier)
        finally:
            for exported in descriptor.objects[0 : descriptor.num_objects]:
                os.close(exported.fd)

    def write(self, picture: Pixels) -> None:
        with self._image() as image:
            with self._mapped(image) as planes:
                planes.copy_from(picture.arrays())
            whole = 0, 0, self.width, self.height
            self.display.call("vaPutImage", self.id, image.image_id, *whole, *whole)
            self.display.call("vaSyncSurface", self.id)

    def read(self, width: int, height: int) -> Planes:
        """Downloads the top left `width` by `height` pixels."""
        with self._image() as image:
            self.display.call("vaGetImage", self.id, 0, 0, self.width, self.height, image.image_id)
            with self._mapped(image) as (y, uv):
                return Planes(y[:height, :width].copy(), uv[: height // 2, :width].copy())

    def close(self) -> None:
        self.display.call("vaDestroySurfaces", [self.id], 1)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextmanager
    def _image(self) -> Iterator[Any]:
        """A linear VAImage of the same size. The surface is tiled, so its memory cannot be read as rows."""
        image = ffi.new("VAImage *")
        self.display.call("vaCreateImage", [[VA.VA_FOURCC_NV12]], self.width, self.height, image)
        try:
            yield image
        finally:
            self.display.call("vaDestroyImage", image.image_id)

    @contextmanager
    def _mapped(self, image: Any) -> Iterator[Planes]:
        memory = ffi.new("void **")
        self.display.call("vaMapBuffer", image.buf, memory)
        try:
            offsets, pitches = tuple(image.offsets[0:2]), tuple(image.pitches[0:2])
            layout = Layout(self.width, self.height, image.data_size, offsets, pitches)
            yield layout.planes(memoryview(ffi.buffer(memory[0], image.data_size)))
        finally:
            self.display.call("vaUnmapBuffer", image.buf)
