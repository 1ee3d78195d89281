BUILD ?= build
WARNINGS = -std=c11 -Wall -Wextra -Wpedantic
SANITIZERS = -fsanitize=address,undefined -fno-sanitize-recover=all
COUNTERS = $(if $(findstring clang,$(shell $(CC) --version)),inline-8bit-counters,trace-pc)
COVERAGE = -DWHG_FEEDBACK -fsanitize-coverage=$(COUNTERS),trace-cmp

.PHONY: all feedback clean
all: $(BUILD)/whg1 $(BUILD)/whg1-sanitized
feedback: $(BUILD)/whg1-feedback

$(BUILD)/whg1: whg1.c whg_harness.h
	mkdir -p $(@D)
	$(CC) $(WARNINGS) -O2 $(CFLAGS) $< -o $@ $(LDFLAGS)

$(BUILD)/whg1-sanitized: whg1.c whg_harness.h
	mkdir -p $(@D)
	$(CC) $(WARNINGS) -O1 -g -fno-omit-frame-pointer $(SANITIZERS) $(CFLAGS) $< -o $@ $(LDFLAGS)

$(BUILD)/whg1-feedback: whg1.c whg_harness.h
	mkdir -p $(@D)
	$(CC) $(WARNINGS) -O2 -g -fno-omit-frame-pointer $(SANITIZERS) $(COVERAGE) $(CFLAGS) $< -o $@ $(LDFLAGS)

clean:
	rm -f $(BUILD)/whg1 $(BUILD)/whg1-sanitized $(BUILD)/whg1-feedback
