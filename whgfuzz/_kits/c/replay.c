#include "runtime.h"
#include "whg_replay.h"

int main(int argc, char **argv) { return whg_replay(argc - 1, argv + 1, runtime_load, runtime_decode, runtime_free); }
