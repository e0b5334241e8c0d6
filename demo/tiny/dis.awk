# The disassembler: hex in, an instruction a line out.

function digits(from, count,    value, at) {
    value = 0
    for (at = from; at < from + count; at++) value = value * 16 + index("0123456789abcdef", substr($1, at, 1)) - 1
    return value
}

{
    code = int(digits(1, 2) / 2)
    if (length($1) != 8 || !(code in named)) {
        print "error: unknown encoding"
        next
    }
    name = named[code]
    rd = "r" digits(3, 1)
    ra = "r" digits(4, 1)
    rb = "r" digits(5, 1)
    offset = digits(5, 4) - (digits(5, 1) >= 8 ? 65536 : 0)
    if (shape[name] == "rrr") operands = rd ", " ra ", " rb
    else if (shape[name] == "rri") operands = rd ", " ra ", " offset
    else operands = rd ", [" ra "+" offset "]"
    print name (digits(2, 1) % 2 ? ".s " : " ") operands
}
