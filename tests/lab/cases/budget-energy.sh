# shellcheck shell=sh
# Each kind of work keeps the bound and uses at most 1 % more energy than under the kernel's governors.
# full: --cpus 2

# Nanojoules for each instruction.
cost() { echo "(1e3 * $(last energy_uj) / $(last "class.$class.instructions"))"; }

for class in cpu mem mix dep; do
	governor ondemand
	side_by_side $class-ondemand "spin $class 5"
	ondemand=$(cost)
	governor schedutil
	side_by_side $class-schedutil "spin $class 5"
	schedutil=$(cost)
	governed $class "spin $class 20"
	assert_bound $class
	within "$class: energy against ondemand" "$(cost) / $ondemand" 0 1.01
	within "$class: energy against schedutil" "$(cost) / $schedutil" 0 1.01
	[ $class != mem ] || assert_saving mem
done
