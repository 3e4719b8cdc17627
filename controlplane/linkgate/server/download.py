"""Install PostgreSQL from conda-forge: `python -m linkgate.server.download VERSION PYTHON PREFIX`.

A process of its own, so that the caller's umask, event loop and forks never meet rattler's threads.
"""

import asyncio
import os
import sys
from pathlib import Path

import rattler


async def _install(version: int, python: str, prefix: Path) -> None:
    downloads = prefix.parent / "downloads"
    records = await rattler.solve(
        [os.environ.get("LINKGATE_CONDA_CHANNEL") or "conda-forge"],
        [f"postgresql-plpython {version}.*", f"postgresql {version}.*", f"python {python}.*"],
        gateway=rattler.Gateway(cache_dir=downloads / "index", show_progress=True),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=True)


if __name__ == "__main__":
    status = 0
    try:
        asyncio.run(_install(int(sys.argv[1]), sys.argv[2], Path(sys.argv[3])))
    except Exception as error:  # rattler's errors share no base class
        print(error, flush=True)
        status = 1
    os._exit(status)  # rattler's threads can crash an interpreter that is shutting down
