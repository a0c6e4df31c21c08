"""Where data can be searched for: a folder, a server's files or a database that the run made."""

import json
import subprocess
import sys
from pathlib import Path

from recallcheck.driver.address import Address
from recallcheck.driver.interface import TEMPORARY_PREFIX
from recallcheck.model.errors import EngineRefused
from recallcheck.runtime import remains
from recallcheck.runtime.remains import Search, TooLarge, Trace
from recallcheck.runtime.server import Server

_SEARCH_SECONDS = 120
_CLOCK_SLACK = 3  # seconds by which a file's time may lag


def in_folder(search: Search, folder: Path, only_tables: bool, since: float = 0) -> None:
    """In a child: to close a file here would drop every POSIX lock that a store holds on it."""
    if not folder.is_dir() or not any(folder.iterdir()):
        return
    request = json.dumps([search.needles, str(folder), since, only_tables]).encode()
    argv = [sys.executable, "-I", "-S", remains.__file__]
    try:
        done = subprocess.run(
            argv, input=request, capture_output=True, timeout=_SEARCH_SECONDS, check=True
        )
    except (OSError, subprocess.SubprocessError) as error:
        search.gaps.append(f"the search of a folder failed ({type(error).__name__})")
        return
    traces, gaps = json.loads(done.stdout)
    search.traces.update(Trace(*trace) for trace in traces)
    search.gaps += gaps


def in_engine_files(search: Search, server: Server, collection: str, only_tables: bool) -> None:
    """Those that have changed since the collection was made."""
    since = server.created.get(collection, 0) - _CLOCK_SLACK
    data = server.lease.directory / "data"
    if server.host is not None and server.image is not None:
        from recallcheck.runtime.container import ContainerHost  # slow to import

        assert isinstance(server.host, ContainerHost)
        search.files(server.host.files(since, search.gaps), only_tables)
    elif server.host is not None or server.place == data:
        in_folder(search, data, only_tables, since)
    else:
        search.gaps.append("the run did not start the server, so its files are not searched")


def behind_url(search: Search, server: Server, url: str, name: str, only_tables: bool) -> None:
    """What `Server.private_url` gave to the store whose `env.name` is `name`."""
    remote = server.engine.remote
    if server.address is None:
        in_folder(search, Path(url), only_tables)
    elif not only_tables:
        return  # what a server's files keep is the engine's doing, which its native view shows
    elif server.scratch is not None and server.scratch.why_none is not None:
        search.gaps.append("the run did not make the store's database, so it is not searched")
    elif remote is None or remote.contents is None or remote.rows is None or server.clientless:
        search.gaps.append(f"no client of {server.engine.name} is here that can list its rows")
    else:
        address = Address(url, remote.schemes)
        try:
            for table in sorted(set(remote.contents(address))):
                if name in table or TEMPORARY_PREFIX not in table:  # else it is another check's
                    search.table("", table, remote.rows(address, table))
        except TooLarge as error:
            search.gaps.append(str(error))
        except EngineRefused:
            search.gaps.append(f"{server.product} refused to list a table's rows")
