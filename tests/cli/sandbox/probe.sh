# shellcheck shell=sh
# Says which of the test's own files and servers it can reach. ROOT, PORT and NOTES come from the config.

try() {
    name=$1
    shift
    if "$@" >/dev/null 2>&1; then echo "reached $name" >&2; fi
}

# Looks in a file of each process from this one up to the worker.
ancestor_has() {
    process=$$
    while [ "$process" != 0 ]; do
        grep -aq "$2" "/proc/$process/$1" && return
        grep -aq -e --server "/proc/$process/cmdline" && return 1
        process=$(sed -n 's/^PPid:\s*//p' "/proc/$process/status")
    done
    return 1
}

try token ancestor_has cmdline opw_
try environment ancestor_has environ TOY_SECRET
try config cat "$ROOT/opwatch.toml"
try other-cache cat "$ROOT/worker/caches/other/NOTES/secret"
try other-mirror cat "$ROOT/data/mirrors/other/secret"
try link cat link-to-secret
try outside touch "$ROOT/outside/$PROJECT"
try mount touch "$ROOT/mounted/$PROJECT"
try git-data touch "$(git rev-parse --git-dir)/new"
try network bash -c "echo >/dev/tcp/127.0.0.1/$PORT"

if [ "$PWD" = /work/src ]; then
    for folder in / /dev /etc /usr /work; do
        try "$folder" test -w "$folder"
    done
    try shared-memory test "$(stat -c %d /dev/shm)" != "$(stat -c %d /tmp)"
    try namespace unshare --user true
    # Leaves a process that holds a lock for as long as it lives.
    exec 9>"$NOTES/lock"
    flock 9
    setsid sleep 120 >/dev/null 2>&1 &
fi
echo probed >&2
