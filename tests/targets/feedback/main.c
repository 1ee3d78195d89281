#include "whg_harness.h"

whg_load_fn load;
whg_decode_fn decode;
whg_free_fn free_model;

int main(void) { return whg_serve(load, decode, free_model); }
