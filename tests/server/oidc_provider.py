"""A loopback OpenID Connect provider. It checks the client's secret, PKCE and the callback, and uses a code once."""

import base64
import hashlib
import json
import secrets
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode

from joserfc import jwt
from joserfc.jwk import KeySet, RSAKey

CLIENT, SECRET = "wellread", "secret"
FORM = '<form method="post"><label>Subject <input name="sub"></label></form>'


class Provider(ThreadingHTTPServer):
    """`people` has each subject's claims. `sign` makes the ID token, from a header, claims and the key."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.people, self.sign = f"http://localhost:{self.server_port}", {}, jwt.encode
        self.key, self.codes, self.tokens = RSAKey.generate_key(auto_kid=True), {}, {}
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url, bearer = self.server.url, self.headers.get("authorization", "").removeprefix("Bearer ")
        endpoints = {f"{name}_endpoint": f"{url}/{name}" for name in ("authorization", "token", "userinfo")}
        found = {
            "/.well-known/openid-configuration": {"issuer": url, "jwks_uri": f"{url}/jwks", **endpoints},
            "/jwks": KeySet([self.server.key]).as_dict(private=False),
            "/authorization": FORM,
            "/userinfo": self.server.tokens.get(bearer),
        }.get(self.path.partition("?")[0])
        self.reply(200 if found else 404, found)

    def do_POST(self):
        it, form = self.server, dict(parse_qsl(self.rfile.read(int(self.headers["content-length"])).decode()))
        if self.path.startswith("/authorization"):
            asked = it.codes[code := secrets.token_hex()] = dict(parse_qsl(self.path.partition("?")[2])) | form
            return self.reply(
                303, location=f"{asked['redirect_uri']}?{urlencode({'code': code, 'state': asked['state']})}"
            )
        if self.headers["authorization"] != "Basic " + base64.b64encode(f"{CLIENT}:{SECRET}".encode()).decode():
            return self.reply(401, {"error": "invalid_client"})
        asked = it.codes.pop(form["code"], {})
        challenge = (
            base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).decode().rstrip("=")
        )
        if (asked.get("code_challenge"), asked.get("redirect_uri")) != (challenge, form["redirect_uri"]):
            return self.reply(400, {"error": "invalid_grant"})
        person = it.tokens[access := secrets.token_hex()] = it.people[asked["sub"]] | {"sub": asked["sub"]}
        now = int(time.time())
        claims = person | {"iss": it.url, "aud": CLIENT, "iat": now, "exp": now + 600, "nonce": asked["nonce"]}
        id_token = it.sign({"alg": "RS256", "kid": it.key.kid}, claims, it.key)
        self.reply(200, {"token_type": "Bearer", "access_token": access, "id_token": id_token})

    def reply(self, status, body=None, **headers):
        is_page = isinstance(body, str)
        self.send_response(status)
        for name, value in (headers | {"content-type": "text/html" if is_page else "application/json"}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write((body if is_page else json.dumps(body)).encode())

    def log_message(self, *_):
        pass
