"""TLS, by FFmpeg's options. Cameras sign their own certificates, so nothing is verified unless `tls_verify` says so."""

import errno
import os
import socket
import ssl
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import urlsplit

import av
from av.container import InputContainer

from decoder_node.errors import SourceError, UnfitSource
from decoder_node.sources.demuxer import Demuxer

_PORTS = {"rtsps": 322, "rtmps": 443, "https": 443}
_BUNDLES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem")
_LEGACY_SERVER_CONNECT = 0x4  # Python 3.11 has no name for it


@dataclass(frozen=True)
class Tls:
    """`ca_file` is None where nothing is verified."""

    ca_file: str | None
    cert_file: str | None
    key_file: str | None

    @classmethod
    def of(cls, options: Mapping[str, str]) -> "Tls":
        verify = options.get("tls_verify", options.get("verify", "0")).lower() not in ("0", "false", "no", "off")
        ca_file = (options.get("ca_file") or options.get("cafile") or _system_authorities()) if verify else None
        return cls(ca_file, options.get("cert_file"), options.get("key_file"))

    @property
    def ffmpeg_options(self) -> dict[str, str]:
        """Always explicit: FFmpeg 8 and 9 have opposite defaults, and PyAV's builds know no authorities."""
        return {"tls_verify": "1", "ca_file": self.ca_file} if self.ca_file else {"tls_verify": "0"}

    def context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        try:
            if self.ca_file:
                context.load_verify_locations(self.ca_file)
            if self.cert_file:
                context.load_cert_chain(self.cert_file, self.key_file)
        except OSError:
            raise UnfitSource("the ca_file, cert_file or key_file cannot be read, or is not in PEM form") from None
        if not self.ca_file:  # then an old camera's weak TLS is no worse
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
            context.minimum_version = ssl.TLSVersion.MINIMUM_SUPPORTED
            context.options |= _LEGACY_SERVER_CONNECT
            context.set_ciphers("DEFAULT:@SECLEVEL=0")
        return context

    def connect(self, location: str, timeout: float) -> ssl.SSLSocket:
        url, context = urlsplit(location), self.context()
        with socket.create_connection((url.hostname, url.port or _PORTS[url.scheme]), timeout) as plain:
            return context.wrap_socket(plain, server_hostname=url.hostname)


def open_securely(location: str, options: Mapping[str, str], demuxer: Demuxer) -> InputContainer:
    """By FFmpeg's own TLS. All that it says of a bad certificate is "Input/output error", so then we look ourselves."""
    tls, timeout = Tls.of(demuxer.settings.ffmpeg_options), demuxer.settings.source_timeout
    try:
        return demuxer.open(location, {**options, **tls.ffmpeg_options}, timeout)
    except av.FFmpegError as error:
        if tls.ca_file and error.errno == errno.EIO:
            try:
                tls.connect(location, timeout).close()
            except ssl.SSLError as cause:
                raise SourceError(f"{demuxer.source.name}: {describe(cause)}") from None
        raise


def describe(error: ssl.SSLError) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted ({error.verify_message.rstrip('.')}): see ca_file and tls_verify"
    return f"TLS failed ({(error.reason or 'the connection ended').lower().replace('_', ' ')})"


def _system_authorities() -> str:
    for path in (ssl.get_default_verify_paths().cafile, *_BUNDLES):
        if path and os.path.isfile(path):
            return path
    raise UnfitSource("tls_verify finds no certificate authorities: install ca-certificates, or give a ca_file")
