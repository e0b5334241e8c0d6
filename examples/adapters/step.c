// An opwatch adapter for a library that simulates: a JSON request in, a JSON reply out.
// The case's variant is in the environment variable OPWATCH_VARIANT.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Registers, by name. An input that the case lacks is 0, and an output that is never put is left out.
uint64_t get(const char *name);
void put(const char *name, uint64_t value);
// The same for any width, with the lowest byte first.
void get_bytes(const char *name, void *bytes, size_t size);
void put_bytes(const char *name, const void *bytes, size_t size);
// Memory starts with the inputs named [0xADDR], is 0 elsewhere, and answers the outputs of such names.
uint8_t peek(uint64_t address);
void poke(uint64_t address, uint8_t byte);
// Every byte that the case names, for a library with its own memory. Copy them there, and back afterwards.
static struct { uint64_t address; uint8_t byte; } cells[1 << 16];
static size_t cell_count;
// The inputs and outputs named port[0xADDR].
uint64_t port_in(uint64_t port);
void port_out(uint64_t port, uint64_t value);

// FILL IN
// Resets the CPU, gets its registers, runs one instruction and puts them. Returns NULL, or why it trapped.
// `text` is empty and `length` is 0 unless the case gives them. At least 64 zeros follow the bytes.
static const char *step_one(const char *text, const uint8_t *bytes, size_t length) {
    (void)text, (void)bytes, (void)length;
    fputs("fill in step_one() in step.c to call your library\n", stderr);
    exit(69);
}
// END

// An input or output. `space` is 'm' for memory, 'p' for a port and 0 for a register.
typedef struct { const char *name; char space; uint64_t address; uint8_t *bytes; size_t size, filled; } ow_value;
typedef struct { ow_value at[1 << 14]; size_t count; } ow_list;
static ow_list ow_inputs, ow_outputs;

static void ow_require(int holds) {
    if (!holds) fputs("step.c: the case is malformed or too large\n", stderr), exit(1);
}

// Finds a register by its name, or else a port by its address.
static ow_value *ow_find(ow_list *list, const char *name, uint64_t port) {
    for (ow_value *v = list->at; v < list->at + list->count; v++)
        if (name ? *v->name == *name && !strcmp(v->name, name) : v->space == 'p' && v->address == port) return v;
    return NULL;
}

static uint64_t ow_read(const ow_value *v) {
    uint64_t number = 0;
    for (size_t i = 0; v && i < v->size && i < 8; i++) number |= (uint64_t)v->bytes[i] << 8 * i;
    return number;
}

static void ow_write(ow_value *v, uint64_t number) {
    for (size_t i = 0; v && i < v->size && i < 8; v->filled = ++i) v->bytes[i] = (uint8_t)(number >> 8 * i);
}

static uint8_t *ow_cell(uint64_t address) {
    for (size_t i = 0; i < cell_count; i++)
        if (cells[i].address == address) return &cells[i].byte;
    ow_require(cell_count < sizeof cells / sizeof *cells);
    cells[cell_count].address = address, cells[cell_count].byte = 0;
    return &cells[cell_count++].byte;
}

uint64_t get(const char *name) { return ow_read(ow_find(&ow_inputs, name, 0)); }
void put(const char *name, uint64_t value) { ow_write(ow_find(&ow_outputs, name, 0), value); }
uint64_t port_in(uint64_t port) { return ow_read(ow_find(&ow_inputs, NULL, port)); }
void port_out(uint64_t port, uint64_t value) { ow_write(ow_find(&ow_outputs, NULL, port), value); }
uint8_t peek(uint64_t address) { return *ow_cell(address); }
void poke(uint64_t address, uint8_t byte) { *ow_cell(address) = byte; }

void get_bytes(const char *name, void *bytes, size_t size) {
    const ow_value *v = ow_find(&ow_inputs, name, 0);
    memset(bytes, 0, size);
    if (v) memcpy(bytes, v->bytes, size < v->size ? size : v->size);
}

void put_bytes(const char *name, const void *bytes, size_t size) {
    ow_value *v = ow_find(&ow_outputs, name, 0);
    if (v) memcpy(v->bytes, bytes, v->filled = size < v->size ? size : v->size);
}

// Turns hex into bytes in place, and returns their number.
static size_t ow_unhex(char *hex) {
    size_t size = 0;
    for (const char *c = hex; c[0] && c[1]; c += 2)
        hex[size++] = (char)(((c[0] & 15) + 9 * (c[0] >> 6 & 1)) << 4 | ((c[1] & 15) + 9 * (c[1] >> 6 & 1)));
    return size;
}

// Unescapes in place the JSON string whose quote is at `*at`, and moves `*at` to its closing quote.
static char *ow_string(char **at) {
    char *start = *at + 1, *from = start, *to = start;
    for (; *from != '"'; from++) {
        unsigned c = (unsigned char)*from;
        ow_require(c && from[1]);
        if (c == '\\') {
            const char *letter = strchr("b\bf\fn\nr\rt\t", *++from);
            c = (unsigned char)(letter ? letter[1] : *from);
            // opwatch writes only control characters in this way.
            if (c == 'u') ow_require(strlen(from) > 4 && sscanf(from + 1, "%4x", &c) == 1), from += 4;
        }
        *to++ = (char)c;
    }
    *to = 0, *at = from;
    return start;
}

static void ow_quote(const char *text) {
    putchar('"');
    for (; *text; text++) {
        if (*text == '"' || *text == '\\') putchar('\\');
        putchar((unsigned char)*text < ' ' ? ' ' : *text);
    }
    putchar('"');
}

static void ow_add(ow_list *list, ow_value v) {
    ow_require(list && v.name && list->count < sizeof list->at / sizeof v);
    v.space = !strncmp(v.name, "[0x", 3) ? 'm' : !strncmp(v.name, "port[0x", 7) ? 'p' : 0;
    if (v.space) v.address = strtoull(strchr(v.name, '[') + 1, NULL, 16);
    for (size_t i = 0; v.space == 'm' && i < v.size; i++) {
        uint8_t *byte = ow_cell(v.address + i);
        if (v.bytes) *byte = v.bytes[i];
    }
    list->at[list->count++] = v;
}

static void ow_answer(char *line) {
    static uint8_t bytes[1 << 14], results[1 << 20];
    const char *key = "", *text = "";
    size_t id = 0, length = 0, used = 0;
    ow_list *list = NULL;
    ow_value value = {0};
    cell_count = ow_inputs.count = ow_outputs.count = 0;
    for (char *at = line; *at; at++) {
        if (*at == '"') {
            char *string = ow_string(&at);
            while (at[1] == ' ') at++;
            if (at[1] == ':') key = string, at++;
            else if (!strcmp(key, "name")) value.name = string;
            else if (!strcmp(key, "value")) value.size = ow_unhex(string), value.bytes = (uint8_t *)string;
            else if (!strcmp(key, "asm")) text = string;
            else if (!strcmp(key, "bytes")) {
                ow_require((length = ow_unhex(string)) + 64 <= sizeof bytes);
                memcpy(bytes, string, length);
            }
        } else if (*at >= '0' && *at <= '9') {
            size_t number = strtoul(at, &at, 10);
            at--;
            if (!strcmp(key, "size")) value.size = number;
            else if (!strcmp(key, "id")) id = number;
        } else if (*at == '[') list = !strcmp(key, "inputs") ? &ow_inputs : &ow_outputs;
        else if (*at == ']') list = NULL;
        else if (*at == '}' && list) ow_add(list, value), value = (ow_value){0};
    }
    ow_value *end = ow_outputs.at + ow_outputs.count;
    for (ow_value *v = ow_outputs.at; v < end; used += v++->size) {
        ow_require(v->size <= sizeof results - used);
        v->bytes = results + used;
    }
    memset(bytes + length, 0, 64);

    const char *error = step_one(text, bytes, length), *comma = "";
    printf(error ? "{\"id\":%zu,\"error\":" : "{\"id\":%zu,\"outputs\":{", id);
    if (error) ow_quote(error);
    for (ow_value *v = ow_outputs.at; !error && v < end; v++) {
        for (; v->space == 'm' && v->filled < v->size; v->filled++) v->bytes[v->filled] = peek(v->address + v->filled);
        if (!v->filled) continue;
        fputs(comma, stdout), ow_quote(v->name), fputs(":\"", stdout);
        for (size_t i = 0; i < 2 * v->filled; i++) putchar("0123456789abcdef"[v->bytes[i / 2] >> (i % 2 ? 0 : 4) & 15]);
        putchar('"'), comma = ",";
    }
    puts(error ? "}" : "}}");
    fflush(stdout);
}

int main(void) {
    static char line[1 << 22], buffer[1 << 16];
    setvbuf(stdin, buffer, _IOFBF, sizeof buffer);
    while (fgets(line, sizeof line, stdin)) {
        ow_require(strchr(line, '\n') || feof(stdin));
        ow_answer(line);
    }
    return 0;
}
