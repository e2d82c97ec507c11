"""Receivers for alerts, on loopback."""

import base64
import email
import email.policy
import json
import socketserver
import ssl
import threading
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler
from ipaddress import ip_address
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from servers import wait_until


class Login(NamedTuple):
    user: str
    password: str
    encrypted: bool


class Inbox:
    """Receives webhooks and email. A sender trusts it by naming `certificate` in SSL_CERT_FILE."""

    def __init__(self, folder, offers_starttls=True):
        self.messages, self.logins, self._read = [], [], 0
        self.offers_starttls = offers_starttls
        self.certificate = _self_signed(folder / "loopback.pem")
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(self.certificate)
        self._servers = [
            socketserver.ThreadingTCPServer(("127.0.0.1", 0), handler)
            for handler in (_Webhook, _Smtp)
        ]
        self.http_port, self.smtp_port = (server.server_address[1] for server in self._servers)

    def __enter__(self):
        for server in self._servers:
            server.inbox = self
            threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
        return self

    def __exit__(self, *_):
        for server in self._servers:
            server.shutdown()
            server.server_close()

    def mark_read(self):
        self._read = len(self.messages)

    def expect(self, *words, read_too=False):
        """Wait until every channel has had a new message with all these words."""

        def channels():
            messages = self.messages[0 if read_too else self._read :]
            return {name for name, text in messages if all(word in text for word in words)}

        wait_until(lambda: channels() == {"webhook", "slack", "email"}, what=f"alerts of {words}")


class _Webhook(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.inbox.messages.append((self.path.split("/")[1], "\n".join(body.values())))
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_):
        pass


class _Smtp(socketserver.BaseRequestHandler):
    def handle(self):
        self.request.sendall(b"220 ready\r\n")
        # A sender that doesn't trust the certificate hangs up.
        with suppress(OSError):
            self._converse(self.request)

    def _converse(self, connection):
        inbox, encrypted = self.server.inbox, isinstance(connection, ssl.SSLSocket)
        offer = b"250-STARTTLS\r\n" if inbox.offers_starttls and not encrypted else b""
        with connection, connection.makefile("rb") as lines:
            for line in lines:
                verb, reply = line.split()[0].upper(), b"250 ok"
                if verb == b"EHLO":
                    reply = b"250-ready\r\n" + offer + b"250 AUTH PLAIN"
                elif verb == b"STARTTLS":
                    connection.sendall(b"220 go on\r\n")
                    self._converse(inbox.tls.wrap_socket(connection, server_side=True))
                    return
                elif verb == b"AUTH":
                    _, user, password = base64.b64decode(line.split()[2]).decode().split("\0")
                    inbox.logins.append(Login(user, password, encrypted))
                    reply = b"235 welcome"
                elif verb == b"DATA":
                    connection.sendall(b"354 go on\r\n")
                    raw = b"".join(iter(lines.readline, b".\r\n"))
                    mail = email.message_from_bytes(raw, policy=email.policy.default)
                    inbox.messages.append(("email", f"{mail['subject']}\n{mail.get_content()}"))
                connection.sendall(reply + b"\r\n")


def _self_signed(path):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=loopback")
    address = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), serial_number=1)
        .not_valid_before(now - timedelta(1))
        .not_valid_after(now + timedelta(1))
        .add_extension(address, critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(certificate.public_bytes(pem) + secret)
    return path
