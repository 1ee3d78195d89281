BUILD ?= build
CARGO_BUILD = cargo build --offline --quiet --target-dir $(BUILD)/cargo
HOST = $(shell rustc -vV | sed -n 's/^host: //p')
COVERAGE = -Cpasses=sancov-module \
	-Cllvm-args=-sanitizer-coverage-level=3 \
	-Cllvm-args=-sanitizer-coverage-inline-8bit-counters \
	-Cllvm-args=-sanitizer-coverage-trace-compares

.PHONY: plain feedback test clean

plain:
	$(CARGO_BUILD) --release
	install $(BUILD)/cargo/release/whg1 $(BUILD)/whg1

feedback:
	RUSTFLAGS="$(COVERAGE)" $(CARGO_BUILD) --profile feedback --target $(HOST)
	install $(BUILD)/cargo/$(HOST)/feedback/whg1 $(BUILD)/whg1-feedback

test:
	cargo test --offline --quiet --target-dir $(BUILD)/cargo -- --nocapture

clean:
	rm -rf $(BUILD)/cargo $(BUILD)/whg1 $(BUILD)/whg1-feedback
