"""A private authority, and a certificate from it for 127.0.0.1 and two names."""

import ssl
import subprocess

NEW = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1"


def make_certificates():
    """Writes ca.pem in the working directory, and gives the server's context."""
    for flags in [
        "-subj /CN=authority -keyout ca.key -out ca.pem -addext keyUsage=keyCertSign",
        "-subj /CN=site -CA ca.pem -CAkey ca.key -keyout site.key -out site.pem"
        " -addext subjectAltName=IP:127.0.0.1,DNS:site.test,DNS:host.sandbox.internal"
        " -addext basicConstraints=CA:FALSE",
    ]:
        subprocess.run(f"{NEW} {flags}".split(), check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("site.pem", "site.key")
    return tls
