"""HTTP and HTTPS. We make the requests, and FFmpeg gets files: logins and TLS then work alike in all its versions."""
