// An opwatch adapter for a library that simulates: a JSON request in, a JSON reply out.
// The case's variant is in the environment variable OPWATCH_VARIANT.
#include <cstdint>
#include <cstdlib>
#include <iostream>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

struct StepCase {
    // The instruction. Each is empty unless the case gives it.
    std::string text;
    std::vector<uint8_t> bytes;
    // Registers, by name. An input that the case lacks is 0, and an output that is never put is left out.
    uint64_t get(const std::string &name);
    void put(const std::string &name, uint64_t value);
    // The same for any width, with the lowest byte first.
    std::map<std::string, std::vector<uint8_t>> inputs, outputs;
    // Starts with every byte that the case names as [0xADDR], and answers the outputs of such names.
    std::map<uint64_t, uint8_t> memory;
    // The inputs and outputs named port[0xADDR].
    std::map<uint64_t, uint64_t> ports_in, ports_out;
};

// FILL IN
// Resets the CPU, gets its registers, runs one instruction and puts them. If it traps, throw any std::exception.
static void step_one(StepCase &c) {
    (void)c;
    std::cerr << "fill in step_one() in step.cpp to call your library\n";
    std::exit(69);
}
// END

namespace opwatch {
struct Value {
    std::string name;
    std::vector<uint8_t> bytes;
    bool starts(const char *prefix) const { return name.rfind(prefix, 0) == 0; }
    uint64_t address() const { return std::stoull(name.substr(name.find('[') + 1), nullptr, 16); }
};

uint64_t number(const std::vector<uint8_t> &bytes) {
    uint64_t value = 0;
    for (size_t i = 0; i < bytes.size() && i < 8; i++) value |= uint64_t(bytes[i]) << 8 * i;
    return value;
}

std::vector<uint8_t> unhex(const std::string &hex) {
    std::vector<uint8_t> bytes(hex.size() / 2);
    for (size_t i = 0; i < 2 * bytes.size(); i++)
        bytes[i / 2] = uint8_t(bytes[i / 2] << 4 | ((hex[i] & 15) + 9 * (hex[i] >> 6 & 1)));
    return bytes;
}

// Reads the JSON string whose quote is at `at`, and moves `at` to its closing quote.
std::string unquote(const std::string &line, size_t &at) {
    static const std::string letters = "b\bf\fn\nr\rt\t";
    std::string text;
    for (char c; (c = line.at(++at)) != '"'; text += c) {
        if (c != '\\') continue;
        c = line.at(++at);
        if (letters.find(c) != letters.npos) c = letters[letters.find(c) + 1];
        // opwatch writes only control characters in this way.
        else if (c == 'u') c = char(std::stoi(line.substr(at + 1, 4), nullptr, 16)), at += 4;
    }
    return text;
}

std::string quote(const std::string &text) {
    std::string json = "\"";
    for (char c : text) {
        if (c == '"' || c == '\\') json += '\\';
        json += uint8_t(c) < ' ' ? ' ' : c;
    }
    return json + '"';
}

std::string answer(const std::string &line) {
    StepCase c;
    std::string id, key, list, reply;
    std::vector<Value> wanted;
    Value value;
    for (size_t at = 0; at < line.size(); at++) {
        if (line[at] == '"') {
            std::string string = unquote(line, at);
            if (line.at(line.find_first_not_of(' ', at + 1)) == ':') key = string;
            else if (key == "name") value.name = string;
            else if (key == "value") value.bytes = unhex(string);
            else if (key == "asm") c.text = string;
            else if (key == "bytes") c.bytes = unhex(string);
        } else if (line[at] >= '0' && line[at] <= '9') {
            if (key == "id") id += line[at];
            else if (key == "size") value.bytes.resize(10 * value.bytes.size() + size_t(line[at] - '0'));
        } else if (line[at] == '[') {
            list = key;
        } else if (line[at] == '}' && !value.name.empty()) {
            for (size_t i = 0; value.starts("[0x") && i < value.bytes.size(); i++) {
                uint8_t &byte = c.memory[value.address() + i];
                if (list == "inputs") byte = value.bytes[i];
            }
            if (list != "inputs") wanted.push_back(value);
            else if (value.starts("port[0x")) c.ports_in[value.address()] = number(value.bytes);
            else c.inputs[value.name] = value.bytes;
            value = Value();
        }
    }
    try {
        step_one(c);
    } catch (const std::exception &error) {
        return "{\"id\":" + id + ",\"error\":" + quote(error.what()) + "}";
    }
    for (const Value &v : wanted) {
        if (v.starts("port[0x") && c.ports_out.count(v.address())) c.put(v.name, c.ports_out[v.address()]);
        std::vector<uint8_t> &bytes = c.outputs[v.name];
        while (v.starts("[0x") && bytes.size() < v.bytes.size()) bytes.push_back(c.memory[v.address() + bytes.size()]);
        if (bytes.empty()) continue;
        reply += (reply.empty() ? "" : ",") + quote(v.name) + ":\"";
        for (size_t i = 0; i < bytes.size() && i < v.bytes.size(); i++)
            reply += {"0123456789abcdef"[bytes[i] >> 4], "0123456789abcdef"[bytes[i] & 15]};
        reply += '"';
    }
    return "{\"id\":" + id + ",\"outputs\":{" + reply + "}}";
}
}  // namespace opwatch

uint64_t StepCase::get(const std::string &name) { return opwatch::number(inputs[name]); }

void StepCase::put(const std::string &name, uint64_t value) {
    std::vector<uint8_t> &output = outputs[name] = std::vector<uint8_t>(8);
    for (size_t i = 0; i < 8; i++) output[i] = uint8_t(value >> 8 * i);
}

int main() {
    std::ios::sync_with_stdio(false);
    for (std::string line; std::getline(std::cin, line);) std::cout << opwatch::answer(line) << std::endl;
}
