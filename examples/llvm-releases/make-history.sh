#!/bin/sh
# Makes a git repository with a commit and a tag (llvm-N) for each installed
# Debian or Ubuntu release of LLVM, oldest first. The same releases always give
# the same commits.
set -eu

history=${1:-$(dirname "$0")/history}
if [ -e "$history" ]; then
    echo "$history exists: remove it to make it again" >&2
    exit 1
fi
releases=$(for tool in /usr/lib/llvm-*/bin/llvm-mc; do
    [ ! -x "$tool" ] || echo "$tool"
done | sed 's|/usr/lib/llvm-||; s|/.*||' | sort -n)
if [ -z "$releases" ]; then
    echo 'no release of LLVM is installed: apt install llvm-16 llvm-19' >&2
    exit 1
fi

export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1
export GIT_AUTHOR_NAME=LLVM GIT_AUTHOR_EMAIL=releases@example.org
export GIT_COMMITTER_NAME=LLVM GIT_COMMITTER_EMAIL=releases@example.org
git init -q -b main "$history"
for release in $releases; do
    echo "$release" >"$history/RELEASE"
    date="@$(stat -Lc %Y "/usr/lib/llvm-$release/bin/llvm-mc") +0000"
    git -C "$history" add RELEASE
    GIT_AUTHOR_DATE=$date GIT_COMMITTER_DATE=$date git -C "$history" commit -qm "LLVM $release"
    git -C "$history" tag "llvm-$release"
    echo "llvm-$release"
done
