// An opwatch adapter for a library that decodes: a line of hex in, a line of text out.
// The case's variant is in the environment variable OPWATCH_VARIANT.
#include <cstdint>
#include <cstdlib>
#include <iostream>
#include <stdexcept>
#include <string>
#include <vector>

// FILL IN
// Decodes one instruction into `text`, and returns how many bytes it took.
// At least 64 zeros follow the `length` bytes. To reject them, throw any std::exception.
static size_t decode_one(const uint8_t *bytes, size_t length, std::string &text) {
    (void)bytes, (void)length, (void)text;
    std::cerr << "fill in decode_one() in decoder.cpp to call your library\n";
    std::exit(69);
}
// END

int main() {
    for (std::string line; std::getline(std::cin, line);) {
        std::string text;
        try {
            if (line.size() % 2 || line.find_first_not_of("0123456789abcdefABCDEF") != line.npos)
                throw std::runtime_error("not hex");
            size_t length = line.size() / 2;
            std::vector<uint8_t> bytes(length + 64);
            for (size_t i = 0; i < length; i++) bytes[i] = uint8_t(std::stoi(line.substr(2 * i, 2), nullptr, 16));
            size_t used = decode_one(bytes.data(), length, text);
            std::string share = std::to_string(used) + " of " + std::to_string(length) + " bytes";
            if (used > length) text = "error: took " + share + ": " + text;
            if (used < length) text += " (" + share + ")";
        } catch (const std::exception &error) {
            text = std::string("error: ") + error.what();
        }
        for (char &c : text)
            if (c == '\n' || c == '\r') c = ' ';
        std::cout << text << std::endl;
    }
}
