"""Runs the cuBLAS, NCCL and PyTorch clients in a bundle's folder, each whatever the others do."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

# cudarc tries the first name before any other, and never NCCL's second. pip ships only the second.
LIBRARIES = {"libcublas.so": "libcublas.so.13", "libnccl.so": "libnccl.so.2"}
TIMEOUT_SECONDS = 90
RANKS = 2


def link_libraries(links: Path) -> list[str]:
    """Links to the libraries in pip's packages, and returns the folders to search."""
    folders = [str(links)]
    for wanted, shipped in LIBRARIES.items():
        found = [path for root in sys.path for path in Path(root).glob(f"nvidia/*/lib/{shipped}")]
        if found:
            (links / wanted).symlink_to(found[0].resolve())
            folders.append(str(found[0].parent))
        else:
            print(f"No pip package has {shipped}, so the system must have {wanted}")
    return folders


def succeeds(command: list[str], environment: dict[str, str], timeout: float | None) -> bool:
    start = time.monotonic()
    try:
        status = subprocess.run(command, env=environment, timeout=timeout, check=False).returncode
    except (OSError, subprocess.TimeoutExpired) as error:
        print(error, flush=True)
        return False
    print(f"exit status {status} after {time.monotonic() - start:.1f} s\n", flush=True)
    return status == 0


def ranks_succeed(program: Path, environment: dict[str, str]) -> bool:
    """Runs ranks that share one GPU. All are stopped once one fails, since they would wait for it."""
    start = time.monotonic()
    with tempfile.TemporaryDirectory() as folder, ExitStack() as running:
        ranks = []
        for rank in range(RANKS):
            command = [str(program), str(rank), str(RANKS), f"{folder}/rendezvous"]
            # NCCL refuses two ranks on one GPU, unless it takes them to be on different hosts.
            own = {**environment, "NCCL_HOSTID": f"rank-{rank}"}
            try:
                ranks.append(running.enter_context(subprocess.Popen(command, env=own)))
            except OSError as error:
                print(error, flush=True)
                return False
            running.callback(ranks[-1].kill)
        while True:
            statuses, seconds = [rank.poll() for rank in ranks], time.monotonic() - start
            if None not in statuses or any(statuses) or seconds > TIMEOUT_SECONDS:
                break
            time.sleep(0.05)
    shown = ", ".join("stopped" if status is None else str(status) for status in statuses)
    print(f"exit statuses {shown} after {seconds:.1f} s\n", flush=True)
    return statuses == [0] * RANKS


def main() -> int:
    folder = Path(sys.argv[1]).resolve()
    script = [sys.executable, "-B", str(folder / "python/check_torch.py")]
    # The script limits the time of each check itself.
    passed = {
        "pytorch": succeeds([*script, str(folder / "libcumat_clients.so")], dict(os.environ), None)
    }
    with tempfile.TemporaryDirectory() as links:
        search = [*link_libraries(Path(links)), os.environ.get("LD_LIBRARY_PATH", "")]
        # Ranks on one machine need no network, and the machine may have none.
        environment = {"NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1", "NCCL_DEBUG": "WARN"}
        environment |= {**os.environ, "LD_LIBRARY_PATH": ":".join(filter(None, search))}
        for program in ("cublas", "nccl"):
            passed[program] = succeeds([str(folder / program)], environment, TIMEOUT_SECONDS)
        passed["sharded"] = ranks_succeed(folder / "sharded", environment)
    print(", ".join(f"{name} {'ok' if ok else 'FAILED'}" for name, ok in passed.items()))
    return 0 if all(passed.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
