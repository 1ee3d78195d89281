#include <stdexcept>
#include <string>
#include <vector>

namespace rt {
int tap(const std::vector<int> &weights, int n) { return weights.at(n); }
void append(std::vector<int> &to, const int *from, int n) { to.insert(to.end(), from, from + n + 1); }
void prepend(std::vector<int> &to, const int *from, int n) { to.insert(to.begin(), from, from + n + 1); }
}

int main(int, char **words) {
    std::string bug = words[1];
    int n = std::stoi(words[2]);
    std::vector<int> weights(n), packed;
    if (bug == "range") return rt::tap(weights, n);
    if (bug == "stride") throw std::runtime_error("bad stride " + std::to_string(n));
    if (bug == "groups") throw std::runtime_error("bad groups " + std::to_string(n));
    if (bug == "append") rt::append(packed, weights.data(), n);
    if (bug == "prepend") rt::prepend(packed, weights.data(), n);
}
