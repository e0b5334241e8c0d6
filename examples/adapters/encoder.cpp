// An opwatch adapter for a library that encodes: a line of text in, a line of hex out.
// The case's variant is in the environment variable OPWATCH_VARIANT.
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <stdexcept>
#include <string>
#include <vector>

// FILL IN
// Returns the encoding of `text`. To reject the text, throw any std::exception.
static std::vector<uint8_t> encode_one(const std::string &text) {
    (void)text;
    std::cerr << "fill in encode_one() in encoder.cpp to call your library\n";
    std::exit(69);
}
// END

int main() {
    for (std::string line; std::getline(std::cin, line);) {
        try {
            for (uint8_t byte : encode_one(line)) std::printf("%02x", byte);
        } catch (const std::exception &error) {
            std::printf("error: ");
            for (char c : std::string(error.what())) std::putchar(c == '\n' || c == '\r' ? ' ' : c);
        }
        std::putchar('\n');
        std::fflush(stdout);
    }
}
