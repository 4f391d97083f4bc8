// Something for a compiler to chew on.
#include <iostream>
#include <map>
#include <regex>

int main() {
    std::map<std::string, int> counts;
    std::regex word("[a-z]+");
    for (std::string line; std::getline(std::cin, line);)
        for (std::sregex_iterator it(line.begin(), line.end(), word), end; it != end; ++it)
            counts[it->str()]++;
    for (auto &[text, count] : counts) std::cout << text << ' ' << count << '\n';
}
