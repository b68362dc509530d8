"""Other people's programs, installed under .cache when they are first needed."""

import fcntl
import os
import subprocess
import sys
from pathlib import Path

CACHE = Path(__file__).parents[2] / ".cache"
UV = str(Path(sys.executable).with_name("uv"))


def _once(name, wanted, commands):
    directory = CACHE / name
    CACHE.mkdir(exist_ok=True)
    with (CACHE / f"{name}.installed").open("a+") as stamp:
        fcntl.flock(stamp, fcntl.LOCK_EX)
        stamp.seek(0)
        if stamp.read() != " ".join(wanted) or not directory.exists():
            directory.mkdir(exist_ok=True)
            for command in commands(str(directory)):
                subprocess.run(
                    command, check=True, cwd=directory, stdout=sys.stderr, env=os.environ | {"UV_SYSTEM_CERTS": "1"}
                )
            stamp.truncate(0)
            stamp.write(" ".join(wanted))
    return directory


def _found(python):
    """uv finds or downloads a version by itself, but does not look inside pyenv."""
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    return python if os.sep in python else str(next(pyenv.glob(f"versions/{python}.*/bin/python"), python))


def python_with(name, *requirements, python=sys.executable):
    """The bin directory of an environment."""

    def commands(directory):
        yield [UV, "venv", "--quiet", "--allow-existing", "--no-project", "--python", _found(python), directory]
        yield [UV, "pip", "install", "--quiet", "--no-config", "--python", f"{directory}/bin/python", *requirements]

    return _once(name, requirements, commands) / "bin"


def node_with(name, *packages):
    """A directory with the packages and Node 22, whose programs are in node_modules/.bin."""
    install = ["npm", "install", "--silent", "--no-audit", "--no-fund", "--prefix"]
    return _once(name, packages, lambda directory: [[*install, directory, "node@22", *packages]])


def node_path(directory):
    return {"PATH": f"{directory}/node_modules/.bin{os.pathsep}{os.environ['PATH']}"}


def static_busybox():
    """Debian's, which is the one in the image."""
    fetch = "apt-get download -qq busybox-static && dpkg -x busybox-static*.deb . && rm busybox-static*.deb"
    return next(_once("busybox-static", ["busybox"], lambda _: [["sh", "-c", fetch]]).glob("**/bin/busybox"))
