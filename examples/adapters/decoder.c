// An opwatch adapter for a library that decodes: a line of hex in, a line of text out.
// The case's variant is in the environment variable OPWATCH_VARIANT.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// FILL IN
// Decodes one instruction into `text`, which has room for `size`, and returns how many bytes it took.
// At least 64 zeros follow the `length` bytes. To reject them, return -1. `text` may hold the reason.
static int decode_one(const uint8_t *bytes, size_t length, char *text, size_t size) {
    (void)bytes, (void)length, (void)text, (void)size;
    fputs("fill in decode_one() in decoder.c to call your library\n", stderr);
    exit(69);
}
// END

int main(void) {
    static char line[1 << 14], text[1 << 12];
    while (fgets(line, sizeof line, stdin)) {
        if (!strchr(line, '\n') && !feof(stdin)) return fputs("the line is too long\n", stderr), 1;
        size_t digits = strcspn(line, "\r\n"), length = digits / 2;
        uint8_t *bytes = calloc(length + 64, 1);
        if (!bytes) abort();
        for (size_t i = 0; i < length; i++) sscanf(line + 2 * i, "%2hhx", &bytes[i]);
        memset(text, 0, sizeof text);
        int is_hex = digits % 2 == 0 && strspn(line, "0123456789abcdefABCDEF") == digits;
        int used = is_hex ? decode_one(bytes, length, text, sizeof text - 1) : 0;
        for (char *c = text; (c = strpbrk(c, "\r\n"));) *c = ' ';
        if (!is_hex) puts("error: not hex");
        else if (used < 0) printf("error: %s\n", *text ? text : "rejected");
        else if ((size_t)used > length) printf("error: took %d of %zu bytes: %s\n", used, length, text);
        else if ((size_t)used < length) printf("%s (%d of %zu bytes)\n", text, used, length);
        else puts(text);
        fflush(stdout);
        free(bytes);
    }
    return 0;
}
