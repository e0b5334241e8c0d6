# The simulator: a JSON request a line in, a JSON reply out.

function field(key,    text) {
    text = substr($0, index($0, "\"" key "\":") + length(key) + 3)
    match(text, /^"[^"]*"|^[0-9]+/)
    text = substr(text, 1, RLENGTH)
    gsub(/"/, "", text)
    return text
}

function from_bytes(hex,    value, at) {
    value = 0
    for (at = 7; at >= 1; at -= 2)
        value = value * 256 + (index(HEX, substr(hex, at, 1)) - 1) * 16 + index(HEX, substr(hex, at + 1, 1)) - 1
    return value
}

function to_bytes(value,    hex, at) {
    hex = ""
    for (at = 0; at < 4; at++) hex = hex sprintf("%02x", int(value / 256 ^ at) % 256)
    return hex
}

function signed(value) { return value >= WORD / 2 ? value - WORD : value }

function product(x, y) { return (x % 65536) * y + (int(x / 65536) * (y % 65536)) % 65536 * 65536 }

# "ones" is how many of the two bits, as a set of digits, give a one.
function bitwise(x, y, ones,    value, at) {
    value = 0
    for (at = 0; at < 32; at++) if (index(ones, int(x / 2 ^ at) % 2 + int(y / 2 ^ at) % 2)) value += 2 ^ at
    return value
}

function write_register(register, value) {
    registers[register] = (value % WORD + WORD) % WORD
}

BEGIN { HEX = "0123456789abcdef"; WORD = 2 ^ 32 }

{
    split("", registers)
    for (rest = $0; match(rest, /"name":"r[0-9]+","type":"u32","value":"[0-9a-f]+"/); rest = substr(rest, RSTART + RLENGTH)) {
        split(substr(rest, RSTART, RLENGTH), quoted, "\"")
        registers[quoted[4]] = from_bytes(quoted[12])
    }
    split(field("asm"), word, /[ ,]+/)
    op = word[1]
    a = registers[word[3]] + 0
    b = shape[op] == "rrr" ? registers[word[4]] + 0 : (word[4] + WORD) % WORD
    if (!(op in opcode) || shape[op] == "mem") {
        printf "{\"id\":%s,\"error\":\"illegal instruction\"}\n", field("id")
        next
    }
    if (op == "add" || op == "addi") result = a + b
    else if (op == "sub") result = a - b
    else if (op == "and") result = bitwise(a, b, "2")
    else if (op == "or") result = bitwise(a, b, "12")
    else if (op == "xor") result = bitwise(a, b, "1")
    else if (op == "mul" || op == "muli") result = product(a, b)
    else if (op == "min") result = signed(a) < signed(b) ? a : b
    else if (op == "max") result = signed(a) > signed(b) ? a : b
    else if (op == "shl") result = product(a, 2 ^ (b % 32))
    else if (op == "shr") result = int(a / 2 ^ (b % 32))
    else if (op == "sar") result = (signed(a) - a % 2 ^ (b % 32)) / 2 ^ (b % 32)
    else result = signed(a) < signed(b)
    write_register(word[2], result)
    printf "{\"id\":%s,\"outputs\":{\"%s\":\"%s\"}}\n", field("id"), word[2], to_bytes(registers[word[2]])
}
