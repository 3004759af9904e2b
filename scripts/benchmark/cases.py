"""What is measured. Each case checks that the work was done."""

import json
import os
import re
import shutil
import statistics
import sys
import threading
import time
from collections.abc import Callable, Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from harness import HOME, Job, Row, editing, escrow, medians, peak_mb, project, sandlock, timed

BWRAP = ["bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev", "true"]
SANDLOCK = "sandlock's job"


def just(argv: list[str], cwd: Path, expect: str = "") -> Job:
    def job() -> float:
        elapsed, output = timed(argv, cwd)
        assert expect in output, f"{argv} did not do the work: {output[-500:]}"
        return elapsed

    return job


def small() -> Iterator[Row]:
    root, repository = project("small", 100), project("small-git", 100, git=True)
    jobs = [editing(folder, tool) for folder in [root, repository] for tool in ["escrow", "sandlock"]]
    ours, theirs, ours_git, theirs_git, bwrap = medians(60, *jobs, just(BWRAP, root))
    yield Row("One-file fix, 100 files", ours, SANDLOCK, theirs)
    yield Row("One-file fix, 100 files, git", ours_git, SANDLOCK, theirs_git)
    yield Row("One-file fix, 100 files", ours, "two `bwrap`", 2 * bwrap)

    def in_a_row(job: Job) -> Job:
        return lambda: sum(job() for _ in range(20))

    ours, theirs = medians(9, *map(in_a_row, jobs[:2]))
    yield Row("20 one-file fixes back to back", ours, SANDLOCK, theirs)
    yield Row("One-file fix, peak memory", peak_mb(escrow("date +%N > fix/a.py"), root), unit="MB")


def added(root: Path, rounds: int, *tools: str) -> list[float]:
    """What each tool adds to an agent of 0.5 s and a probe of 0.3 s."""
    bare, *times = medians(rounds, *(editing(root, tool, "sleep 0.5; ", "sleep 0.3") for tool in ["nothing", *tools]))
    return [each - bare for each in times]


def large() -> Iterator[Row]:
    plain, repository = project("large", 50_000), project("large-git", 50_000, git=True)
    figure, theirs = added(plain, 21, "escrow", "sandlock")
    yield Row("Time added, 50,000 files", figure, SANDLOCK, theirs)
    ours, theirs = added(repository, 21, "escrow", "sandlock")
    yield Row("Time added, 50,000 files, git", ours, SANDLOCK, theirs)
    yield Row("Time added, 50,000 files, git", ours, "`attune fix`", added(repository, 1, "attune")[0])
    (repository / "src/a.py").unlink()
    huge = project("huge", 500_000)
    yield Row("Time added, 500,000 files", added(huge, 11, "escrow")[0], "50,000 files", figure)
    yield Row("500,000 files, peak memory", peak_mb(escrow("date +%N > fix/a.py"), huge), unit="MB")


def creating(count: int, tool: str, agents_times: list[float]) -> Job:
    script = (
        "import os, time\nstart = time.perf_counter()\nos.mkdir('made')\n"
        "for n in range(50): os.mkdir(f'made/{n}')\n"
        f"for n in range({count}):\n"
        " with open(f'made/{n % 50}/{n}', 'wb') as file: file.write(b'%01023d\\n' % n)\n"
        "print('took', (time.perf_counter() - start) * 1000)"
    )

    def job() -> float:
        root, agent = project("fresh", 100), ["python3", "-c", script]
        shutil.rmtree(root / "made", ignore_errors=True)
        os.sync()
        ours = [[*escrow("")[:-3], *agent]]
        results = [
            timed(argv, root)
            for argv in (ours if tool == "escrow" else [sandlock(root, agent), sandlock(root, ["true"])])
        ]
        assert len(list(root.glob("made/*/*"))) == count and (root / "made/7/7").stat().st_size == 1024
        agents_times.append(float(re.findall(r"took ([\d.]+)", results[0][1])[0]))
        return sum(elapsed for elapsed, _ in results)

    return job


def many() -> Iterator[Row]:
    our_agent: list[float] = []
    their_agent: list[float] = []
    theirs, ours = medians(3, creating(5000, "sandlock", their_agent), creating(5000, "escrow", our_agent))
    yield Row("5,000 new files in 50 folders, merged durably", ours, SANDLOCK, theirs)
    ours_alone, theirs_alone = statistics.median(our_agent[1:]), statistics.median(their_agent[1:])
    yield Row("Creating 5,000 files, the agent's time", ours_alone, "sandlock", theirs_alone)
    page = medians(3, just(["escrow", "show", "--format", "html"], HOME / "fresh", "made/49/4999"))[0]
    yield Row("HTML receipt of 5,000 files", page)
    yield Row("50,000 new files", medians(1, creating(50_000, "escrow", []))[0], "5,000 files", ours)


def reading() -> Iterator[Row]:
    root = project("large-git", 50_000, git=True)

    def own_time(command: str, inside: bool) -> Job:
        # Inside, the `git status` that escrow runs beside the agent is part of the start-up.
        script = f"sleep 0.6; a=$(date +%s%N); {command}; echo took $(($(date +%s%N) - a)); date +%N > fix/a.py"
        argv = escrow(script, flags="--scope fix") if inside else ["sh", "-ec", script]
        return lambda: int(re.findall(r"took (\d+)", timed(argv, root, GIT_OPTIONAL_LOCKS="0")[1])[0]) / 1e6

    for name, command in [
        ("grep -r", "grep -r 'E = 49998' src >/dev/null"),
        ("git status", "git status -s | grep -q fix"),
    ]:
        ours, bare = medians(21, own_time(command, True), own_time(command, False))
        yield Row(f"`{name}`, 50,000 files outside the scope", ours, "no sandbox", bare)

    def since_launch(inside: bool) -> Job:
        script = "grep -r 'E = 49998' src >/dev/null; echo ends $(date +%s%N); date +%N > fix/a.py"
        argv = escrow(script, flags="--scope fix") if inside else ["sh", "-ec", script]

        def job() -> float:
            launched = time.time_ns()
            return (int(re.findall(r"ends (\d+)", timed(argv, root)[1])[0]) - launched) / 1e6

        return job

    ours, bare = medians(11, since_launch(True), since_launch(False))
    yield Row("`grep -r`, 50,000 files, start-up included", ours, "no sandbox", bare)
    ours, theirs = medians(15, just(["escrow", "suggest"], root, "--scope fix"), just(["git", "status"], root))
    yield Row("`suggest`, 50,000 files", ours, "`git status`", theirs)


def commands() -> Iterator[Row]:
    root = project("stored", 100)
    for _ in range(1000):
        editing(root, "escrow")()
    undo = just(["escrow", "undo"], root, "Undid")
    jobs = {
        "Preview": just([word for word in escrow("true") if word != "--run"], root, "PREVIEW"),
        "`list`, 1,000 runs": just(["escrow", "list"], root, "verified"),
        "`show`": just(["escrow", "show"], root, "VERIFIED"),
        "`diff`": just(["escrow", "diff"], root, "+edit"),
        "`undo`": lambda: (undo(), timed(["escrow", "apply", "--force"], root))[0],
    }
    *times, bwrap = medians(30, *jobs.values(), just(BWRAP, root))
    for name, ours in zip(jobs, times, strict=True):
        yield Row(name, ours, "two `bwrap`", 2 * bwrap)


def dirty() -> Iterator[Row]:
    fix, pages = editing(project("small", 100), "escrow"), HOME / "dirty"

    def while_dirty() -> float:
        pages.write_bytes(b"x" * (800 << 20))
        elapsed = fix()
        pages.unlink()
        return elapsed

    clean, ours = medians(5, fix, while_dirty)
    yield Row("One-file fix, 800 MB of other pages dirty", ours, "none dirty", clean)


def lanes() -> Iterator[Row]:
    root = project("large", 50_000)

    def start(count: int) -> Job:
        def job() -> float:
            begin = time.time_ns()
            output = timed(escrow("echo up $(date +%s%N); sleep 1", flags=f"--scope . --race {count}"), root)[1]
            ups = [int(up) for up in re.findall(r"up (\d+)", output)]
            assert len(ups) == count
            return (max(ups) - begin) / 1e6

        return job

    one, all_lanes = medians(5, start(1), start(32))
    yield Row("Starting 32 lanes, 50,000 files", all_lanes, "one lane", one)
    yield Row(
        "32 lanes, peak memory",
        peak_mb(escrow("sleep 1", flags="--scope . --race 32"), root),
        unit="MB",
    )


class Model(BaseHTTPRequestHandler):
    """Streams the time, or as many megabytes as the request asks for."""

    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        megabytes = json.loads(self.rfile.read(int(self.headers["content-length"])))["megabytes"]
        self.send_response(200)
        self.end_headers()
        for _ in range(megabytes or 500):
            self.wfile.write(b"x" * (1 << 20) if megabytes else b"%d\n" % time.time_ns())
            time.sleep(0.002)

    def log_message(self, format: str, *args: object) -> None:
        pass


CLIENT = """
import os, statistics, sys, time, urllib.request
from concurrent.futures import ThreadPoolExecutor
def ask(): return urllib.request.urlopen(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", b'{"megabytes": %d}' % int(sys.argv[1]))
def drain(answer): return sum(len(chunk) for chunk in iter(lambda: answer.read(16384), b""))
if sys.argv[1] == "0": print("delay", statistics.median(time.time_ns() - int(line) for line in ask()))
else: assert sum(ThreadPoolExecutor(4).map(drain, [ask() for _ in range(64)])) == int(sys.argv[1]) << 26
"""


def gateway() -> Iterator[Row]:
    ThreadingHTTPServer.request_queue_size = 128
    server, root = ThreadingHTTPServer(("127.0.0.1", 0), Model), project("small", 100)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    profile = HOME / "config/escrow/profiles/client.toml"
    profile.parent.mkdir(parents=True, exist_ok=True)
    route = '[[agent.route]]\nprovider = "anthropic"\nenv.ANTHROPIC_BASE_URL = "{url}"\n'
    profile.write_text(f"[agent]\nprogram = 'python3'\nargs = ['-c', '''{CLIENT}''', '{{model}}']\n{route}")
    url = f"http://127.0.0.1:{server.server_port}"
    env = {
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_API_KEY": "made-up-0123456789",
        "XDG_CONFIG_HOME": str(HOME / "config"),
    }
    through = [*escrow("")[:-4], "--agent", "client", "--model"]

    def delay(argv: list[str]) -> Job:
        return lambda: float(re.findall(r"delay ([\d.]+)", timed([*argv, "0"], root, **env)[1])[0]) / 1e6

    ours, direct = medians(3, delay(through), delay(["python3", "-c", CLIENT]))
    yield Row("Gateway, time added to a chunk", ours - direct)
    short, long = (peak_mb([*through, megabytes], root, **env) for megabytes in ["2", "20"])
    yield Row("Gateway, memory for 64 streams of 20 MB", long, "64 of 2 MB", short, unit="MB")
    server.shutdown()


def untuned() -> Iterator[Row]:
    packages = "for n in $(seq 300); do mkdir -p p/$n/node_modules/dep; echo {} > p/$n/package.json; done"
    target = "touch Cargo.toml Cargo.lock; mkdir target; cd target; seq 20000 | xargs touch; fallocate -l 5G big"
    scopes = " ".join(f"--scope src/p{number // 30}/m{number}" for number in range(99))
    for name, root, flags in [
        (
            "One file in a folder of 50,000",
            project("flat", 2, then="cd fix; seq 50000 | xargs touch"),
            "--scope fix/a.py",
        ),
        ("100 scopes, 5,000 files", project("scopes", 5000), f"--scope fix {scopes}"),
        ("A 5 GB `target`", project("target", 100, then=target), "--scope fix"),
        ("300 `node_modules`", project("monorepo", 100, then=packages), "--scope fix"),
        ("50,000 files in 6,250 folders", project("bushy", 50_000, per_folder=8), "--scope ."),
    ]:
        ours, theirs = medians(9, editing(root, "escrow", flags=flags), editing(root, "sandlock"))
        yield Row(f"{name}, instant agent", ours, SANDLOCK, theirs)
    root = project("small", 100)
    for kind in ["btrfs", "xfs"]:
        if os.path.ismount(HOME / ".." / kind):
            state = str(HOME / ".." / kind / "state")
            ours, theirs = medians(20, editing(root, "escrow", ESCROW_STATE_DIR=state), editing(root, "sandlock"))
            yield Row(f"One-file fix, state on {kind} (loop device)", ours, SANDLOCK, theirs)
        else:
            print(f"not run, for lack of a mount: state on {kind}", file=sys.stderr)


def cold() -> Iterator[Row]:
    if not (HOME / "drop").exists():
        print("not run, since it needs root: a cold page cache", file=sys.stderr)
        return

    def after_dropping(job: Job) -> Job:
        return lambda: ((HOME / "drop").write_text("\n"), (HOME / "dropped").read_text(), job())[2]

    root = project("large", 50_000)
    ours, theirs = medians(3, *(after_dropping(editing(root, tool)) for tool in ["escrow", "sandlock"]))
    yield Row("50,000 files, cold page cache, instant agent", ours, SANDLOCK, theirs)


CASES: list[Callable[[], Iterator[Row]]] = [small, large, many, reading, commands, dirty, lanes, gateway, untuned, cold]
