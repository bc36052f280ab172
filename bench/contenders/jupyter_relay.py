"""Starts an ipykernel over ipc, then runs and times one cell for each line of JSON on stdin."""

import json
import os
import subprocess
import sys
import tempfile
import time

from jupyter_client.manager import KernelManager


def run(manager, client, code, abort=False):
    began = time.perf_counter()
    request = client.execute(code, stop_on_error=False)
    streamed = 0
    while True:
        message = client.get_iopub_msg(timeout=60)
        if message["parent_header"].get("msg_id") != request:
            continue
        if message["msg_type"] == "stream":
            if abort and not streamed:
                time.sleep(0.005)
                began = time.perf_counter()
                manager.interrupt_kernel()
            streamed += len(message["content"]["text"])
        elif message["content"].get("execution_state") == "idle":
            break
    client.get_shell_msg(timeout=60)
    return {"ms": (time.perf_counter() - began) * 1000, "streamed": streamed}


def serve(folder):
    began = time.perf_counter()
    manager = KernelManager(transport="ipc", ip=f"{folder}/socket", connection_file=f"{folder}/kernel.json")
    manager.start_kernel(env={**os.environ, "IPYTHONDIR": folder}, stdout=subprocess.DEVNULL)
    try:
        client = manager.client()
        client.start_channels()
        client.wait_for_ready(timeout=60)
        run(manager, client, "1+1")
        start_ms = (time.perf_counter() - began) * 1000
        print(json.dumps({"startMs": start_ms, "pids": [manager.provisioner.pid]}), flush=True)
        for line in sys.stdin:
            print(json.dumps(run(manager, client, **json.loads(line))), flush=True)
        client.stop_channels()
    finally:
        manager.shutdown_kernel(now=True)


with tempfile.TemporaryDirectory() as folder:
    serve(folder)
