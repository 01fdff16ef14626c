"""Real Ray and Slurm clusters on this machine's loopback address, for the engines' tests.

Each context manager yields the environment that a client needs, and stops the daemons that it started.
"""

import getpass
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

import psutil

LOOPBACK = "127.0.0.1"
SEARCH_PATH = os.pathsep.join([os.environ["PATH"], "/usr/sbin"])


def wait_until(condition, what, seconds=180):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return result


def listening_addresses(pids):
    family = [each for pid in pids for each in (psutil.Process(pid), *psutil.Process(pid).children(recursive=True))]
    addresses = set()
    for process in family:
        with suppress(psutil.NoSuchProcess):
            sockets = process.net_connections("tcp")
            addresses |= {each.laddr.ip.removeprefix("::ffff:") for each in sockets if each.status == "LISTEN"}
    return addresses


@contextmanager
def _daemon(command, environment, **options):
    process = subprocess.Popen(command, env=environment, **options)
    try:
        yield process
    finally:
        family = [process, *psutil.Process(process.pid).children(recursive=True)] if process.poll() is None else []
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(30)
        for each in family:
            with suppress(psutil.NoSuchProcess):
                each.kill()
        process.wait()


def why_no_ray():
    return None if find_spec("ray") else "needs Ray: pip install ray"


@contextmanager
def ray_cluster():
    """Two nodes with one CPU each."""
    with tempfile.TemporaryDirectory(prefix="ray") as home:  # short, as it holds Unix sockets
        # Without this file, Ray asks cloud metadata addresses where it runs, even with statistics off.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        environment = os.environ | {
            "HOME": home,
            "RAY_TMPDIR": home,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "",  # or Ray reports to its makers that statistics are off
            # Binds to loopback, where Ray would find its address by connecting a socket to a public one.
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        }
        environment.pop("RAY_ADDRESS", None)
        address = Path(home, "address")
        with _daemon([sys.executable, __file__, address], environment) as server:
            wait_until(lambda: server.poll() is not None or (address.exists() and address.read_text()), "Ray")
            assert listening_addresses([server.pid]) == {LOOPBACK}
            yield environment | {"RAY_ADDRESS": address.read_text()}


def _serve_ray(address_file):
    from ray.cluster_utils import Cluster

    cluster = Cluster()
    for _ in range(2):
        cluster.add_node(
            node_ip_address=LOOPBACK,
            num_cpus=1,
            num_gpus=0,
            resources={"TPU": 0},  # a node with TPUs looks them up at a metadata address
            memory=4 * 10**9,
            object_store_memory=10**8,
            include_dashboard=False,
            no_monitor=True,
        )
    Path(address_file).write_text(cluster.address)
    while True:  # Ray's own SIGTERM handler stops the nodes
        time.sleep(60)


def _own_loopback_address():
    """Slurm binds to the address of the host's name. Reading it from this file asks no name server."""
    for line in Path("/etc/hosts").read_text().splitlines():
        words = line.partition("#")[0].split()
        if socket.gethostname() in words[1:]:
            return words[0] if words[0].startswith("127.") else None
    return None


def why_no_slurm():
    if not all(shutil.which(name, path=SEARCH_PATH) for name in ("slurmctld", "slurmd", "sbatch", "munged")):
        return "needs Slurm: apt-get install slurmctld slurmd slurm-client munge"
    if not find_spec("submitit"):
        return "needs submitit: pip install submitit"
    if not _own_loopback_address():
        return "needs /etc/hosts to give this host's name a loopback address"
    return None


def _free_port():
    with socket.create_server((LOOPBACK, 0)) as server:
        return server.getsockname()[1]


@contextmanager
def slurm_cluster():
    """One node with two CPUs and no accounting."""
    with tempfile.TemporaryDirectory(prefix="slurm") as home, ExitStack() as stack:
        host, user, address = socket.gethostname().partition(".")[0], getpass.getuser(), _own_loopback_address()
        Path(home).chmod(0o755)
        Path(home, "munge.key").touch(0o600)
        Path(home, "munge.key").write_bytes(os.urandom(128))
        Path(home, "slurm.conf").write_text(f"""
            ClusterName=test
            SlurmctldHost={host}({address})
            SlurmctldPort={_free_port()}
            SlurmdPort={_free_port()}
            CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
            SlurmUser={user}
            SlurmdUser={user}
            AuthInfo=socket={home}/munge.socket,cred_expire=10
            StateSaveLocation={home}
            SlurmdSpoolDir={home}
            SlurmctldPidFile={home}/slurmctld.pid
            SlurmdPidFile={home}/slurmd.pid
            MailProg=/bin/true
            MpiDefault=none
            ProctrackType=proctrack/linuxproc
            TaskPlugin=task/none
            SelectType=select/cons_tres
            SelectTypeParameters=CR_CPU_Memory
            SchedulerParameters=sched_interval=1,batch_sched_delay=0
            SlurmdParameters=config_overrides
            NodeName={host} NodeAddr={address} CPUs=2 RealMemory=8000
            PartitionName=test Nodes={host} Default=YES State=UP
        """)
        environment = {key: value for key, value in os.environ.items() if not key.startswith(("SLURM_", "SBATCH_"))}
        environment |= {"SLURM_CONF": f"{home}/slurm.conf", "PATH": SEARCH_PATH}
        files = {"socket": "socket", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
        munged = ["munged", "--foreground", f"--origin={address}"]
        munged += [f"--{option}={home}/munge.{name}" for option, name in files.items()]
        stack.enter_context(_daemon(munged, environment))
        wait_until(Path(home, "munge.socket").exists, "munge", 30)
        daemons = [stack.enter_context(_daemon([name, "-D"], environment)) for name in ("slurmctld", "slurmd")]
        wait_until(lambda: slurm(environment, "sinfo", "--noheader", "--format=%T") == ["idle"], "Slurm", 60)
        assert listening_addresses([daemon.pid for daemon in daemons]) == {address}
        try:
            yield environment
        finally:
            slurm(environment, "scancel", "--me")
            wait_until(lambda: not slurm(environment, "squeue", "--noheader"), "an empty queue", 60)


def slurm(environment, *command):
    return subprocess.run(command, env=environment, capture_output=True, text=True).stdout.split()


if __name__ == "__main__":
    _serve_ray(sys.argv[1])
