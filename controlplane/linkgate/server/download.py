"""Install PostgreSQL from conda-forge: `python -m linkgate.server.download VERSION PYTHON PREFIX`.

A process of its own, so that the caller's umask, event loop and forks never meet rattler's threads.
"""

import asyncio
import os
import re
import sys
from pathlib import Path

import rattler
from rattler import exceptions

_UNREACHABLE = re.compile("error sending request|error decoding response body|timed out")
_USE_A_MIRROR = "LINKGATE_CONDA_CHANNEL to a mirror of conda-forge"


async def _install(version: int, python: str, prefix: Path) -> None:
    downloads = prefix.parent / "downloads"
    records = await rattler.solve(
        [os.environ.get("LINKGATE_CONDA_CHANNEL") or "conda-forge"],
        [f"postgresql-plpython {version}.*", f"postgresql {version}.*", f"python {python}.*"],
        gateway=rattler.Gateway(cache_dir=downloads / "index", show_progress=True),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=True)


def _next_step(error: Exception, prefix: Path) -> str:
    """Rattler's types name the step that failed. Only its text says that the network was why."""
    if _UNREACHABLE.search(str(error)):
        return f"Check the network and run the command again, or set {_USE_A_MIRROR}."
    if isinstance(error, exceptions.SolverError):
        return (
            "The channel has no such build for this machine. Choose another --version or "
            "LINKGATE_SERVER_PYTHON, or use a PostgreSQL of your own with plpython3u."
        )
    if "no space left" in str(error).lower() or str(prefix.parent) in str(error):
        return f"Check that {prefix.parent} has room and can be written, or set LINKGATE_CACHE."
    return f"Run the command again. If the channel is at fault, set {_USE_A_MIRROR}."


if __name__ == "__main__":
    status = 0
    try:
        asyncio.run(_install(int(sys.argv[1]), sys.argv[2], Path(sys.argv[3])))
    except Exception as error:  # rattler's errors share no base class
        print(error, _next_step(error, Path(sys.argv[3])), sep="\n", flush=True)
        status = 1
    os._exit(status)  # rattler's threads can crash an interpreter that is shutting down
