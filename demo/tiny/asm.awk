# The assembler: an instruction a line in, hex out.

function reg(text) {
    if (text !~ /^r([0-9]|1[0-5])$/) problem = "no such register: " text
    return substr(text, 2) + 0
}

function imm(text) {
    if (text !~ /^-?[0-9]+$/ || text + 0 < -32768 || text + 0 > 32767) problem = "bad immediate: " text
    return (text + 65536) % 65536
}

{
    problem = ""
    gsub(/[][,+]/, " ")
    name = $1
    sets_flags = sub(/\.s$/, "", name)
    if (!(name in opcode) || NF != 4) {
        print "error: unknown instruction"
        next
    }
    low = shape[name] == "rrr" ? reg($4) * 4096 : imm($4)
    word = sprintf("%02x%x%x%04x", opcode[name] * 2 + sets_flags, reg($2), reg($3), low)
    print problem == "" ? word : "error: " problem
}
