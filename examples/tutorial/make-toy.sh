#!/bin/sh
# Makes the git repository that docs/tutorial.md uses: a tiny assembler with ten commits, one of
# which breaks `sub`. The author and dates are fixed, so the commits' ids are those in the page.
set -eu

folder=${1:?usage: make-toy.sh FOLDER}
if [ -e "$folder" ]; then
    echo "$folder exists: remove it to make it again" >&2
    exit 1
fi

export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1
export GIT_AUTHOR_NAME=tutorial GIT_AUTHOR_EMAIL=tutorial@example.org
export GIT_COMMITTER_NAME=tutorial GIT_COMMITTER_EMAIL=tutorial@example.org
git init -q -b main "$folder"
cd "$folder"
# The reader commits here too, and may have told git no name.
git config user.name "$GIT_AUTHOR_NAME"
git config user.email "$GIT_AUTHOR_EMAIL"

day=10
commit() {
    day=$((day + 1))
    date=2025-01-${day}T12:00:00Z
    git add --all
    GIT_AUTHOR_DATE=$date GIT_COMMITTER_DATE=$date git commit -qm "$1"
}

# Gives the assembler one more instruction. Its arguments are the mnemonic and the first byte.
add_instruction() {
    printf '%s %s d a b\n' "$1" "$2" >>opcodes.txt
    commit "Add $1"
}

cat >asm.sh <<'END'
#!/bin/sh
# Reads one instruction a line, and prints its four bytes in hex.
while IFS=', ' read -r name d a b; do
    if row=$(grep "^$name " opcodes.txt); then
        set -- $row
        d=${d#r} a=${a#r} b=${b#r}
        printf '%02x%02x%02x%02x\n' "$2" $(($3)) $(($4)) $(($5))
    else
        echo "error: unknown instruction $name"
    fi
done
END
cat >opcodes.txt <<'END'
# The mnemonic, and then what goes in each of the four bytes.
nop 0 0 0 0
add 1 d a b
sub 2 d a b
END
printf 'asm: asm.sh\n\tinstall asm.sh asm\n' >Makefile
echo /asm >.gitignore
commit 'Start the assembler'
git tag v1.0

add_instruction and 3
add_instruction or 4
add_instruction xor 5
add_instruction mul 6
add_instruction div 7
table=$(sed 's/^sub 2 d a b$/sub 2 d b a/' opcodes.txt)
echo "$table" >opcodes.txt
commit 'Tidy the opcode table'
add_instruction shl 8
add_instruction shr 9
add_instruction min 10
