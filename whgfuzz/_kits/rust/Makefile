VECTORS ?= corpus

HOST = $(shell rustc -vV | sed -n 's/^host: //p')
COVERAGE = -Cpasses=sancov-module \
	-Cllvm-args=-sanitizer-coverage-level=3 \
	-Cllvm-args=-sanitizer-coverage-inline-8bit-counters \
	-Cllvm-args=-sanitizer-coverage-trace-compares

.PHONY: plain feedback test clean

plain:
	cargo build --release --target-dir target
	mkdir -p build
	install target/release/whg-target build/target

# With --target, the flags reach every dependency but no build script or procedural macro.
feedback:
	RUSTFLAGS="$(RUSTFLAGS) $(COVERAGE)" cargo build --profile feedback --target $(HOST) --target-dir target
	mkdir -p build
	install target/$(HOST)/feedback/whg-target build/target-feedback

test:
	VECTORS="$(VECTORS)" cargo test --target-dir target -- --nocapture

clean:
	rm -rf build target
