#include "runtime.h"

int main(void) { return whg_serve(runtime_load, runtime_decode, runtime_free); }
