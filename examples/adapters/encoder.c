// An opwatch adapter for a library that encodes: a line of text in, a line of hex out.
// The case's variant is in the environment variable OPWATCH_VARIANT.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// FILL IN
// Writes the encoding of `text` to `bytes`, which has room for `size`, and returns its length.
// To reject the text, return -1. You may point `*error` at the reason.
static int encode_one(const char *text, uint8_t *bytes, size_t size, const char **error) {
    (void)text, (void)bytes, (void)size, (void)error;
    fputs("fill in encode_one() in encoder.c to call your library\n", stderr);
    exit(69);
}
// END

int main(void) {
    static char line[1 << 16];
    static uint8_t bytes[1 << 12];
    while (fgets(line, sizeof line, stdin)) {
        if (!strchr(line, '\n') && !feof(stdin)) return fputs("the line is too long\n", stderr), 1;
        line[strcspn(line, "\r\n")] = 0;
        memset(bytes, 0, sizeof bytes);
        const char *error = NULL;
        int length = encode_one(line, bytes, sizeof bytes, &error);
        if (length > (int)sizeof bytes) length = -1, error = "the encoding is too long";
        for (int i = 0; i < length; i++) printf("%02x", bytes[i]);
        if (length < 0) {
            fputs("error: ", stdout);
            for (const char *c = error ? error : "rejected"; *c; c++) putchar(strchr("\r\n", *c) ? ' ' : *c);
        }
        putchar('\n');
        fflush(stdout);
    }
    return 0;
}
