"""Records what llvm-mc prints for a lit file's RUN lines, and plays it back."""

import hashlib
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from .harness import CannotRun, llvm_bin, run, write_script

RELEASE = 22

# Looks a call up by its arguments and standard input, in each folder of `recordings`
# in turn. Any other call, such as a round trip, reaches the real tool.
WRAPPER = """\
input={work}/stdin.$$
for word; do case $word in /*) [ -f "$word" ] && input=/dev/null ;; esac; done
[ "$input" = /dev/null ] || cat >"$input"
key=$(printf '%s\\n' "$@" | cat - "$input" | sha1sum)
for recording in {recordings}; do
    recording=$recording/${{key%% *}}
    if [ -f "$recording.status" ]; then
        read -r status <"$recording.status"
        cat "$recording.stderr" >&2
        cat "$recording.stdout"
        exit "$status"
    fi
done
exec {real} "$@" <"$input"
"""

REDIRECTION = re.compile(r"2>&1|[12]?>\s*(?:%t\S*|/dev/null)|<\s*%s")


@dataclass(frozen=True)
class Output:
    stdout: str
    stderr: str
    status: int


@dataclass(frozen=True)
class Call:
    """A run of llvm-mc on a whole lit file, and the commands that check it."""

    file: Path
    options: tuple[str, ...]
    arguments: tuple[str, ...]
    script: str

    @property
    def disassembles(self) -> bool:
        return any(word.lstrip("-") in ("disassemble", "mdis") for word in self.options)

    @property
    def source(self) -> str:
        return self.file.read_bytes().decode(errors="surrogateescape")

    @property
    def stdin(self) -> str:
        return "" if str(self.file) in self.arguments else self.source

    def record(self) -> Output:
        return _llvm_mc(self.arguments, self.stdin)

    def on(self, source: str, *more: str) -> Output:
        """The real tool's output for other input."""
        return _llvm_mc((*self.options, *more), source)

    def save(self, output: Output, recording: Path) -> None:
        """Makes a wrapper that reads `recording` answer this call with `output`."""
        text = "".join(f"{word}\n" for word in self.arguments) + self.stdin
        key = hashlib.sha1(text.encode(errors="surrogateescape")).hexdigest()
        recording.mkdir(parents=True, exist_ok=True)
        for name, value in vars(output).items():
            content = f"{value}\n" if name == "status" else value
            (recording / f"{key}.{name}").write_text(content, errors="surrogateescape")

    def passes(self, tools: Path) -> bool:
        """The verdict of bash and the real FileCheck, with these tools."""
        script = self.script.replace("%s", shlex.quote(str(self.file)))
        script = script.replace("%t", shlex.quote(str(tools / "t")))
        env = {"PATH": f"{tools}:{llvm_bin(RELEASE)}:/usr/bin:/bin"}
        command = ["bash", "-e", "-o", "pipefail", "-c", script]
        return run(command, env=env, cwd=tools, allow=None).returncode == 0


def _llvm_mc(arguments: tuple[str, ...], stdin: str) -> Output:
    done = run([llvm_bin(RELEASE) / "llvm-mc", *arguments], stdin=stdin, allow=None)
    return Output(done.stdout, done.stderr, done.returncode)


def install(tools: Path, *recordings: Path) -> None:
    """Makes a folder of tools whose llvm-mc replays the recordings."""
    real = llvm_bin(RELEASE)
    if not (real / "FileCheck").exists():
        raise CannotRun(f"FileCheck is missing: apt install llvm-{RELEASE}-tools")
    wrapper = WRAPPER.format(
        work=shlex.quote(str(tools)),
        recordings=shlex.join(map(str, recordings)),
        real=real / "llvm-mc",
    )
    write_script(tools / "llvm-mc", wrapper)


def add_other_tools(tools: Path) -> None:
    """Links in the rest of the release, for RUN lines that are not replayed."""
    for tool in llvm_bin(RELEASE).iterdir():
        if not (tools / tool.name).exists():
            (tools / tool.name).symlink_to(tool)


def run_lines(file: Path) -> list[str]:
    """A file's commands, with continued lines joined."""
    lines = re.findall(r"RUN:(.*)", file.read_text(errors="replace"))
    joined = "\n".join(line.strip() for line in lines).replace("\\\n", " ")
    return joined.splitlines()


def calls(file: Path) -> list[Call]:
    """The RUN lines that start with llvm-mc reading the file and printing text."""
    commands = run_lines(file)
    found = []
    for at, command in enumerate(commands):
        first = command.split("|")[0]
        words = shlex.split(REDIRECTION.sub(" ", first)) if "%s" in first else []
        words = words[1:] if words[:1] == ["not"] else words
        options = tuple(word for word in words[1:] if word != "%s")
        if words[:1] != ["llvm-mc"] or re.search(r"%|\bobj\b", " ".join(options)):
            continue
        script = [command]
        for later in commands[at + 1 :]:
            if "%t" not in command or "%t" not in later or "llvm-mc" in later:
                break
            script.append(later)
        arguments = tuple(word.replace("%s", str(file)) for word in words[1:])
        found.append(Call(file, options, arguments, "\n".join(script)))
    return found
