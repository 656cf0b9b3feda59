"""Sum an array whose chunks come from a server that sometimes stalls, with and without backups.

Run it with ``python -m pipelines.hedging.read_chunks``.
"""

import time
from http.client import HTTPConnection
from urllib.parse import urlsplit

import dask.array as da
import numpy as np

from pipelines.hedging.stalling_server import CHUNK, stalling_server
from restart_dask import hedged, stragglers
from restart_dask.views import terminal

CHUNKS, THREADS = 300, 16


def read(url, block_id):
    connection = HTTPConnection(urlsplit(url).netloc)
    connection.request("GET", f"/{block_id[0]}")
    with connection.getresponse() as response:
        return np.frombuffer(response.read(), np.uint8)


def remote_array(url, chunks=CHUNKS):
    return da.map_blocks(read, url, chunks=[(CHUNK,) * chunks], meta=np.array([], np.uint8))


def main():
    with stalling_server() as url:
        array = remote_array(url)
        for name, each in {"Plain Dask": array, "With hedged": hedged(array)}.items():
            began = time.perf_counter()
            total = each.sum().compute(num_workers=THREADS)
            print(f"{name}: the sum is {total:,}, after {time.perf_counter() - began:.1f} s")
    terminal.show(stragglers())


if __name__ == "__main__":
    main()
