#!/bin/sh
# Joins the instruction table to each tool, and checks that the result loads.
set -eu
mkdir -p bin
awk '!/^#/ { printf "BEGIN { shape[\"%s\"] = \"%s\"; opcode[\"%s\"] = %d; named[%d] = \"%s\" }\n", $1, $2, $1, $3, $3, $1 }' \
    isa.txt >bin/table
for tool in *.awk; do
    cat bin/table "$tool" >"bin/$tool"
    awk -f "bin/$tool" </dev/null
    echo "built bin/$tool"
done
