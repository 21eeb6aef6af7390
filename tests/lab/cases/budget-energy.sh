# shellcheck shell=sh
# Each kind of work keeps the bound and uses less energy than under the kernel's governors.
# Work that is bound by the clock may use 1 % more.
# full: --cpus 2 --timeout 180
# host: cp "$ROOT/tests/lab/cases/budget-common" .
# shellcheck source=/dev/null
. budget-common

for class in cpu mem mix dep; do
	governor ondemand
	side_by_side "spin $class 2"
	ondemand=$(cost $class)
	governor schedutil
	side_by_side "spin $class 2"
	schedutil=$(cost $class)
	governed "spin $class 20"
	assert_bound alone $class
	case $class in cpu | dep) most=1.01 ;; *) most=0.999 ;; esac
	within "$class: energy against ondemand" "$(cost $class) / $ondemand" 0 $most
	within "$class: energy against schedutil" "$(cost $class) / $schedutil" 0 $most
	[ $class != mem ] || within "mem's share of its best saving" "$(share_of_best mem)" 0.8 1.05
done
