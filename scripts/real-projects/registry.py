"""A fix that adds a dependency, verified by `--setup "npm ci"` against a registry on loopback."""

import base64
import hashlib
import io
import json
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import samples
import toolchains
from account import HOME, remove, run, write
from runners import Count
from trials import escrow, expect

PACKAGE = {"name": "bulk-limit", "version": "1.0.0"}
TARBALL = "/bulk-limit/-/bulk-limit-1.0.0.tgz"


def tarball() -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, text in {"package.json": json.dumps(PACKAGE), "index.js": "module.exports = 100;\n"}.items():
            member = tarfile.TarInfo(f"package/{name}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return packed.getvalue()


class Registry(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.address, packed = f"http://127.0.0.1:{self.server_port}", tarball()
        integrity = "sha512-" + base64.b64encode(hashlib.sha512(packed).digest()).decode()
        version = {**PACKAGE, "dist": {"tarball": self.address + TARBALL, "integrity": integrity}}
        listing = {"name": PACKAGE["name"], "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
        self.files = {"/bulk-limit": json.dumps(listing).encode(), TARBALL: packed}
        self.asked: list[str] = []


class Handler(BaseHTTPRequestHandler):
    server: Registry

    def do_GET(self) -> None:
        self.server.asked.append(self.path)
        body = self.server.files.get(self.path, b"")
        self.send_response(200 if body else 404)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass


def check_setup() -> str:
    project, env = HOME / "projects/setup", toolchains.nvm()
    script = """npm install bulk-limit && sed -i 's/> 100/>= require("bulk-limit")/' src/pricing.js && npm test"""
    with Registry() as registry:
        threading.Thread(target=registry.serve_forever, daemon=True).start()
        remove(project)
        broken = samples.NODE["src/pricing.js"].replace(">=", ">")
        write(project, {**samples.NODE, "src/pricing.js": broken, ".npmrc": f"registry={registry.address}\n"})
        run("npm install --offline", project, env)
        changed = ["package-lock.json", "package.json", "src/pricing.js"]
        flags = [*(f"--scope={name}" for name in changed), f"--forward={registry.server_port}"]

        # The agent's own node_modules must not be what makes the probe pass.
        without = escrow(project, env, flags, ["npm test"], ["sh", "-c", script], online=True)
        without.expect(
            "the run without --setup", (without.receipt["agent"]["exit"], without.receipt["verdict"]), (0, "failed")
        )
        registry.asked.clear()
        done = escrow(project, env, [*flags, "--setup", "npm ci"], ["npm test"], ["sh", "-c", script], online=True)
        registry.shutdown()
    done.expect_merged(changed)
    done.expect_probe(0, "fail", Count(ran=1, skipped=2))
    expect("downloads, one by the agent and one by the setup", registry.asked.count(TARBALL), 2)
    expect("whether the dependency reached the project", (project / "node_modules/bulk-limit").exists(), False)
    return f"merged {', '.join(changed)}"
