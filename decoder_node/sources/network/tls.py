"""TLS, as FFmpeg's options ask for it: `tls_verify`, `ca_file`, `cert_file` and `key_file`."""

import errno
import os
import socket
import ssl
from collections.abc import Mapping
from urllib.parse import urlsplit

import av
from av.container import InputContainer

from decoder_node.errors import SourceError, UnfitSource
from decoder_node.settings import DecoderSettings
from decoder_node.sources.demuxer import Demuxer

_PORTS = {"rtsps": 322, "rtmps": 443, "https": 443}
_BUNDLES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem")
_LEGACY_SERVER_CONNECT = 0x4  # Python 3.11 has no name for it


def context(settings: DecoderSettings) -> ssl.SSLContext:
    options, context = settings.ffmpeg_options, ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        if settings.verifies_tls:
            context.load_verify_locations(_authorities(settings))
            context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # it may be the camera's own, whoever signed it
        if "cert_file" in options:
            context.load_cert_chain(options["cert_file"], options.get("key_file"))
    except OSError:
        raise UnfitSource("the ca_file, cert_file or key_file cannot be read, or is not in PEM form") from None
    if not settings.verifies_tls:  # then an old camera's weak TLS is no worse
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        context.minimum_version = ssl.TLSVersion.MINIMUM_SUPPORTED
        context.options |= _LEGACY_SERVER_CONNECT
        context.set_ciphers("DEFAULT:@SECLEVEL=0")
    return context


def connect(location: str, settings: DecoderSettings) -> ssl.SSLSocket:
    url, ours = urlsplit(location), context(settings)
    with socket.create_connection((url.hostname, url.port or _PORTS[url.scheme]), settings.source_timeout) as plain:
        return ours.wrap_socket(plain, server_hostname=url.hostname)


def open_verified(location: str, options: Mapping[str, str], demuxer: Demuxer) -> InputContainer:
    """Opens with FFmpeg's TLS. It reports a bad certificate only as an I/O error, so we connect to learn why."""
    settings = demuxer.settings
    verifying = {"tls_verify": "1", "ca_file": _authorities(settings)}
    try:
        return demuxer.open(location, {**options, **verifying}, settings.source_timeout)
    except av.FFmpegError as error:
        if error.errno == errno.EIO:
            try:
                connect(location, settings).close()
            except ssl.SSLError as cause:
                raise SourceError(f"{demuxer.source.name}: {describe(cause)}") from None
        raise


def describe(error: ssl.SSLError) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted ({error.verify_message.rstrip('.')}): see ca_file and tls_verify"
    return f"TLS failed ({(error.reason or 'the connection ended').lower().replace('_', ' ')})"


def _authorities(settings: DecoderSettings) -> str:
    """The path of the CA bundle: the user's, or else the system's. PyAV's builds of FFmpeg have no default."""
    if own := settings.ffmpeg_options.get("ca_file") or settings.ffmpeg_options.get("cafile"):
        return own
    for path in (ssl.get_default_verify_paths().cafile, *_BUNDLES):
        if path and os.path.isfile(path):
            return path
    raise UnfitSource("tls_verify finds no certificate authorities: install ca-certificates, or give a ca_file")
