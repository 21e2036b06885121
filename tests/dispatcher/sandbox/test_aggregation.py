import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from dispatcher.kube.resource import API_SERVICE, CONFIGMAP, SERVICE
from tests.dispatcher.sandbox.builders import conditions
from tests.waiting import eventually


class WhoAsks(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"user": self.headers["X-Remote-User"]}).encode())


def test_an_api_service_reaches_a_loopback_server_as_the_front_proxy(fleet, north, ns):
    authority = north.get(CONFIGMAP, "extension-apiserver-authentication", "kube-system")["data"]
    tls = ssl.create_default_context(
        ssl.Purpose.CLIENT_AUTH, cadata=authority["requestheader-client-ca-file"]
    )
    tls.load_cert_chain(fleet.folder / "private/sandbox.crt", fleet.folder / "private/sandbox.key")
    tls.verify_mode = ssl.CERT_REQUIRED
    with ThreadingHTTPServer(("127.0.0.1", 0), WhoAsks) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        service = {"name": "who", "namespace": ns}
        north.create(
            SERVICE, {"metadata": service, "spec": {"type": "ExternalName", "externalName": "localhost"}}
        )
        spec = {
            "group": "who.example",
            "version": "v1",
            "groupPriorityMinimum": 100,
            "versionPriority": 1,
            "insecureSkipTLSVerify": True,
            "service": service | {"port": server.server_port},
        }
        north.create(API_SERVICE, {"metadata": {"name": "v1.who.example"}, "spec": spec})
        try:
            eventually(lambda: "Available" in conditions(north.get(API_SERVICE, "v1.who.example")))
            assert json.loads(north.request("GET", "/apis/who.example/v1/asks")) == {"user": "admin"}
        finally:
            north.delete(API_SERVICE, "v1.who.example")
            server.shutdown()
