#!/bin/bash
# Each of the four ways to install gives programs that work outside the checkout.
# Cargo's two are not optimised, which would take minutes each. The lab's case `package` installs the .deb for real.
set -uo pipefail
# shellcheck source=tests/system/common
. "$(dirname "$0")/common"
full_only "$@"
need lintian man-db systemd gcc pkgconf
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$root/target}

example="seekerd $(grep -m1 -oP '^cargo run.* -- \K.*' "$root/README.md")"
# works WHAT BIN_DIR: with nothing else on the path.
works() {
	local before=$failures
	same "$1 gives the four programs" "$(cd "$2" && echo *)" "decodelog seeker seekerd synth_bench"
	mkdir "run-$1"
	(cd "run-$1" && env -i PATH="$2" /bin/sh -ec "$example
		seeker report log_0
		seekerd --delta 4 --interval 125 --simulate
		decodelog log_1 >log.txt
		seeker pull --input log.txt --output pulled --what all
		synth_bench cpu 1") >"$1.log" 2>&1
	same "they run the README's example and a classic one, and read the logs" $? 0
	within "the audited saving, in %" "$(grep -oP 'audit: saved \K[-0-9.]+' "$1.log")" 1 30
	within "files pulled" "$(find "run-$1" -path '*pulled*' -type f -size +0 | wc -l)" 2 1000
	((failures == before)) || cat "$1.log"
}

mapfile -t packages < <("$root/tests/system/build-package" deb rpm 2>build.log)
((${#packages[@]} == 2)) || { fail "the packages build" && cat build.log && finish; }

dpkg-deb --extract "${packages[0]}" deb
works deb "$work/deb/usr/bin"
lintian --allow-root --fail-on error "${packages[0]}"
same "lintian finds no error" $? 0
mkdir -p deb/bin && cp /bin/sh deb/bin && cp /lib/systemd/system/{sysinit,multi-user}.target deb/lib/systemd/system
same "systemd finds no fault in the units" "$(systemd-analyze verify --root=deb --man=no seekerd.service seeker-feed.service seeker-site.service 2>&1; echo $?)" 0
rm -r deb/bin deb/lib/systemd/system/*.target
for page in deb/usr/share/man/man1/*; do
	MANWIDTH=100 man --warnings -l "$page" 2>&1 | grep -q '^EXAMPLES' || fail "$page has no examples"
done

rpm --root "$work/rpm" --install --nodeps --noscripts "${packages[1]}" 2>/dev/null
works rpm "$work/rpm/usr/bin"
for program in rpm/usr/bin/*; do
	chroot rpm "${program#rpm}" --version >/dev/null
	same "${program##*/} runs where there is no C library" $? 0
done
mkdir smi && printf '#!/bin/sh\nwhile echo 2, 0, 300.00 && echo 2, 1, 70.00; do sleep 1; done\n' >smi/nvidia-smi && chmod +x smi/*
within "the static seeker reads GPUs through nvidia-smi, in watts" \
	"$(PATH=$work/smi:$PATH rpm/usr/bin/seeker power --backend nvml --count 1 2>&1 | grep -oP 'mean of \K[0-9.]+')" 360 380
contents() { (cd "$1" && find etc usr/{bin,include,lib*,share} lib ! -type d -printf '%f %M\n' 2>/dev/null | sed 's/-rwxr-xr-x/-rw-r--r--/' | sort); }
same "both packages hold the same files" "$(comm -3 <(contents deb) <(contents rpm) | awk '{ print $1 }' | xargs)" \
	"changelog.Debian.gz copyright"
echo '#include <state_recommendations.h>' >user.c
echo 'int main(void) { return 0; }' >>user.c
for kind in deb rpm; do
	lib=$(dirname "$(find "$work/$kind" -name libseeker_hint.so)")
	read -ra flags < <(PKG_CONFIG_SYSROOT_DIR=$work/$kind PKG_CONFIG_PATH=$lib/pkgconfig pkg-config --cflags --libs seeker-hint)
	gcc user.c -Wl,--no-as-needed "${flags[@]}" && LD_LIBRARY_PATH=$lib ./a.out
	same "a C program links to the $kind's hint library" $? 0
done

# Cargo moves the programs out of the folder in which it built them.
CARGO_TARGET_DIR=$CARGO_TARGET_DIR/installed
(cd "$root" && cargo install --debug --path . --root "$work/path") 2>path.log || cat path.log
works path "$work/path/bin"

# A repository of the files as they are now, whether or not they are committed.
mkdir repository
git -C "$root" ls-files -zco --exclude-standard | tar -C "$root" --null -T - --ignore-failed-read -c | tar -C repository -x
(cd repository && git init -q && git add . && git -c user.name=test -c user.email=test@localhost commit -qm test)
cargo install --debug --git "file://$work/repository" seeker --locked --root "$work/git" 2>git.log || cat git.log
works git "$work/git/bin"
finish
