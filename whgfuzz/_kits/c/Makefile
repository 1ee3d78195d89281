# Your files, in C (.c) or C++ (.cc, .cpp).
SOURCES = runtime.c
VECTORS ?= corpus

CFLAGS ?= -std=c11 -O2 -g -Wall -Wextra
CXXFLAGS ?= -std=c++17 -O2 -g -Wall -Wextra
SANITIZERS = -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
COUNTERS = $(if $(findstring clang,$(shell $(CC) --version)),inline-8bit-counters,trace-pc)
FEEDBACK = $(SANITIZERS) -fsanitize-coverage=$(COUNTERS),trace-cmp

COMPILE = $(if $(filter %.c,$<),$(CC) $(CFLAGS),$(CXX) $(CXXFLAGS)) $(CPPFLAGS) -MMD -MP -c $< -o $@
LINK = $(if $(filter-out %.c,$(SOURCES)),$(CXX),$(CC)) $(LDFLAGS) $^ $(LDLIBS) -o $@

# In an object's path, __/ stands for ../, so that the two builds never share an object.
STEMS = $(subst ../,__/,$(SOURCES))
PLAIN_OBJECTS = $(STEMS:%=build/plain/%.o)
FEEDBACK_OBJECTS = $(STEMS:%=build/feedback/%.o)

.PHONY: plain feedback test clean
plain: build/target
feedback: build/target-feedback

test: build/replay
	build/replay $(VECTORS)

clean:
	rm -rf build

build/target: build/plain/target.c.o $(PLAIN_OBJECTS)
	$(LINK)

build/target-feedback: build/main/target.c.o $(FEEDBACK_OBJECTS)
	$(LINK) $(SANITIZERS)

build/replay: build/main/replay.c.o $(FEEDBACK_OBJECTS)
	$(LINK) $(SANITIZERS)

.SECONDEXPANSION:
build/plain/%.o: $$(subst __/,../,$$*)
	@mkdir -p $(@D)
	$(COMPILE)

build/feedback/%.o: $$(subst __/,../,$$*)
	@mkdir -p $(@D)
	$(COMPILE) $(FEEDBACK)

# Exactly one file of a program defines WHG_FEEDBACK.
build/main/%.o: %
	@mkdir -p $(@D)
	$(COMPILE) $(SANITIZERS) -DWHG_FEEDBACK

-include $(wildcard build/plain/target.c.d build/main/*.d $(PLAIN_OBJECTS:.o=.d) $(FEEDBACK_OBJECTS:.o=.d))
