#!/bin/bash
# Cross-builds the packages for aarch64, and runs their programs and some unit tests under qemu-user.
# Nothing is optimised, which would take several times as long.
set -uo pipefail
# shellcheck source=tests/system/common
. "$(dirname "$0")/common"
full_only "$@"
[[ $(uname -m) != aarch64 ]] || finish
need gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
"$root/tests/system/build-package" || exit

target=${CARGO_TARGET_DIR:-$root/target} triple=aarch64-unknown-linux-gnu
PATH=$PATH:$target/tools/bin
if [[ ! -d $(rustc --print sysroot)/lib/rustlib/$triple ]]; then
	toolchain=$target/tools/rust-aarch64
	[[ -x $toolchain/bin/rustc ]] ||
		micromamba create -qy -p "$toolchain" -c conda-forge --no-deps rust{,-std-{x86_64,aarch64}-unknown-linux-gnu}=1.94.0 >install.log ||
		{ fail "run rustup target add $triple, or install micromamba to fetch it" && finish; }
	PATH=$toolchain/bin:$PATH
fi
export CARGO_TARGET_DIR=$target/aarch64 CARGO_BUILD_TARGET=$triple QEMU_LD_PREFIX=/usr/aarch64-linux-gnu
export CARGO_PROFILE_RELEASE_{OPT_LEVEL=0,LTO=off} CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_{LINKER=aarch64-linux-gnu-gcc,RUNNER=qemu-aarch64}

mapfile -t packages < <("$root/packaging/build" deb rpm 2>build.log)
((${#packages[@]} == 2)) || { fail "the packages build" && cat build.log && finish; }
same "their architectures" "$(dpkg-deb --field "${packages[0]}" Architecture) $(rpm -qp --qf '%{ARCH}' "${packages[1]}")" "arm64 aarch64"
same "the .deb depends on the C library" "$(dpkg-deb --field "${packages[0]}" Depends | grep -c '^libc6:arm64 (')" 1
dpkg-deb --extract "${packages[0]}" deb
rpm --root "$work/rpm" --install --nodeps --noscripts --ignorearch "${packages[1]}" 2>/dev/null
arm() { qemu-aarch64 "deb/usr/bin/$1" "${@:2}"; }
QEMU_LD_PREFIX=/nowhere qemu-aarch64 rpm/usr/bin/seekerd --version
same "the RPM's daemon needs no library" $? 0

simulate=(--max-slowdown 5% --simulate --preset grace --duration 10s --json)
arm seekerd "${simulate[@]}" >arm.json
seekerd "${simulate[@]}" --no-log >host.json
within "a simulated run's joules, over this machine's" "$(jq .joules arm.json) / $(jq .joules host.json)" 0.99 1.01
within "its worst slowdown" "$(jq '[.tasks[].slowdown] | max' arm.json)" 0.001 0.055
for log in log_0 "$root"/src/log/tests/version-*.log; do
	arm decodelog --format jsonl "$log" >arm.jsonl && [[ -s arm.jsonl ]] && decodelog --format jsonl "$log" | cmp - arm.jsonl
	same "${log##*/} reads as it does here" $? 0
done

# The test that is left out reads its own mappings, and would be shown the emulator's.
(cd "$root" && cargo test --release --locked -p seeker-linux --lib -- --skip the_site_adds_is_a_runtime) >tests.log 2>&1
same "the unit tests of the kernel's side, with the released journals" "$? $(grep -c '^test result: ok. [1-9]' tests.log)" "0 1"
((failures == 0)) || tail -40 tests.log
finish
