"""A real Gitea on loopback, with the bot's account and a person's."""

import contextlib
import os
import pwd
import shutil
import socket
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import requests

CONFIG = """\
WORK_PATH = {home}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
OFFLINE_MODE = true
DISABLE_SSH = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 20000
[security]
INSTALL_LOCK = true
[indexer]
ISSUE_INDEXER_TYPE = db
; Deleting a branch closes its pull requests from this queue. The default one is polled, up to 2 seconds late, and so
; would close the next on that branch: a test's runs are hours apart only on its own clock.
[queue.push_update]
TYPE = channel
[git.config]
core.hooksPath = {home}/hooks
[actions]
ENABLED = false
[cron.update_checker]
ENABLED = false
[log]
LEVEL = warn
"""


@dataclass(frozen=True)
class Gitea:
    url: str
    tokens: dict  # by login: "bot" and "person"
    home: Path

    @property
    def api_url(self):
        return f"{self.url}/api/v1"


@contextlib.contextmanager
def running_gitea():
    found = shutil.which("gitea")
    assert found, "gitea is not on PATH; run the tests with `make test`"
    with tempfile.TemporaryDirectory(prefix="gitea-", ignore_cleanup_errors=True) as folder:
        home, port = Path(folder), _free_port()
        (home / "app.ini").write_text(CONFIG.format(home=home, port=port))
        binary, account = _unprivileged(Path(found).resolve(), home)
        _write_hook(binary, home)
        options = {"env": {"HOME": folder, "PATH": os.environ["PATH"]}, "cwd": home, **account}
        command = [binary, "-c", home / "app.ini"]

        def admin(*arguments):
            done = subprocess.run([*command, *arguments], capture_output=True, text=True, **options)
            assert done.returncode == 0, done.stdout + done.stderr
            return done.stdout

        admin("migrate")
        tokens = {login: _create_user(admin, login) for login in ("bot", "person")}
        with (home / "web.log").open("w") as log:
            server = subprocess.Popen([*command, "web"], stdout=log, stderr=log, **options)
        try:
            gitea = Gitea(f"http://127.0.0.1:{port}", tokens, home)
            _wait_until_ready(gitea, server)
            yield gitea
        finally:
            server.kill()
            server.wait()


def _unprivileged(binary, home):
    """Gitea refuses root, and the account that stands in may be unable to reach the binary where it is."""
    if os.geteuid():
        return binary, {}
    nobody = pwd.getpwnam("nobody")
    for path in (home, home / "app.ini"):
        os.chown(path, nobody.pw_uid, nobody.pw_gid)
    copy = Path(shutil.copy(binary, home / "gitea"))
    copy.chmod(0o755)
    return copy, {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def _write_hook(binary, home):
    """Each of Gitea's hooks starts its large binary anew. Only this one matters without protected branches."""
    hook = home / "hooks" / "post-receive"
    hook.parent.mkdir()
    hook.write_text(f'#!/bin/sh\nexec "{binary}" hook --config="{home}/app.ini" post-receive\n')
    for path in (hook.parent, hook):
        path.chmod(0o755)


def _create_user(admin, login):
    details = ["--username", login, "--email", f"{login}@example.test", "--random-password"]
    output = admin("admin", "user", "create", *details, "--must-change-password=false", "--access-token")
    return next(line.split()[-1] for line in output.splitlines() if line.startswith("Access token"))


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def _wait_until_ready(gitea, server):
    deadline = time.monotonic() + 90
    while server.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(requests.RequestException):
            if requests.get(f"{gitea.api_url}/version", timeout=5).ok:
                return
        time.sleep(0.1)
    raise AssertionError(f"Gitea did not start:\n{(gitea.home / 'web.log').read_text()}")
