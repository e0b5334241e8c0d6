#!/bin/sh
# Makes a toy project in the current folder. Its commits have the same ids every time.
# `main` is left at the first commit, and the tags name those that follow.
set -eu
export GIT_AUTHOR_NAME=Test GIT_AUTHOR_EMAIL=test@opwatch.invalid GIT_AUTHOR_DATE='2026-01-01T00:00:00Z'
export GIT_COMMITTER_NAME=Test GIT_COMMITTER_EMAIL=test@opwatch.invalid GIT_COMMITTER_DATE='2026-01-01T00:00:00Z'
export GIT_CONFIG_GLOBAL=/dev/null

mkdir -p corpus repo/ops
printf 'asm\tbytes\nadd r1\t01\nsub r1\t02\nmul r1\t03\nxor r1\t04\n' >corpus/cases.tsv
cat >opwatch.toml <<'END'
[[project]]
name = "toy"
repo = "repo"
branches = ["main"]
build = "cat ops/* >built"
poll = "200ms"
announce = { slack_env = "TOY_SLACK" }

[[project.suite]]
name = "encoder"
kind = "encode"
format = "table"
corpus = { dir = "corpus" }
driver = "lines"
command = "sh asm.sh"
END

cd repo
cat >asm.sh <<'END'
while read -r op _; do sed -n "s/^$op //p" built | grep . || echo "error: unknown"; done
END

# Commits answers, each given as NAME=BYTES, and tags the commit.
commit() {
    tag=$1
    shift
    for answer in "$@"; do echo "${answer%=*} ${answer#*=}" >"ops/${answer%=*}"; done
    git add --all
    git commit --quiet --allow-empty --message "$tag"
    git tag "$tag"
}

git init --quiet --initial-branch=main
commit start add=01 sub=02 mul=03 xor=04 neg=05
git checkout --quiet --detach
commit breaks-add add=11
commit idle
commit breaks-sub sub=12
commit fixes-add add=01
commit breaks-neg neg=15
commit released
commit request xor=14
git checkout --quiet --detach released
commit breaks-mul mul=13
commit fixes-all sub=02 neg=05
