BUILD ?= build
WARNINGS = -std=c11 -Wall -Wextra -Wpedantic
SANITIZERS = -fsanitize=address,undefined -fno-sanitize-recover=all

.PHONY: all clean
all: $(BUILD)/whg1 $(BUILD)/whg1-sanitized

$(BUILD)/whg1: whg1.c whg_harness.h
	mkdir -p $(@D)
	$(CC) $(WARNINGS) -O2 $(CFLAGS) $< -o $@ $(LDFLAGS)

$(BUILD)/whg1-sanitized: whg1.c whg_harness.h
	mkdir -p $(@D)
	$(CC) $(WARNINGS) -O1 -g -fno-omit-frame-pointer $(SANITIZERS) $(CFLAGS) $< -o $@ $(LDFLAGS)

clean:
	rm -f $(BUILD)/whg1 $(BUILD)/whg1-sanitized
